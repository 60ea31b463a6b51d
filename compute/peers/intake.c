#include "compute/peers/intake.h"

#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"

static bool marks_suit_loss(const Lazylora__Batch *rows)
{
    if (rows->n_sides != rows->n_lengths || rows->n_weights != rows->n_lengths ||
        rows->loss >= LOSS_KINDS)
        return false;
    uint32_t before = SIDE_NONE;
    for (size_t i = 0; i < rows->n_sides; before = rows->sides[i++]) {
        const uint32_t side = rows->sides[i];
        if (!marks_are_valid((struct row_marks){side, rows->weights[i]}) ||
            (side == SIDE_REJECTED) != (before == SIDE_CHOSEN) ||
            ((side == SIDE_GOOD || side == SIDE_BAD) && rows->loss != LOSS_KTO))
            return false;
    }
    return before != SIDE_CHOSEN;
}

static bool rows_are_valid(const Lazylora__Batch *rows, size_t vocabulary, size_t max_tokens)
{
    size_t tokens = 0;
    for (size_t i = 0; i < rows->n_lengths; i++) {
        if (!rows->lengths[i])
            return false;
        tokens += rows->lengths[i];
    }
    if (rows->n_rows != rows->n_lengths || rows->n_label_bytes != rows->n_lengths ||
        rows->n_ids != tokens || rows->n_labels != tokens || tokens > max_tokens ||
        !marks_suit_loss(rows))
        return false;
    for (size_t i = 0; i < tokens; i++)
        if (rows->ids[i] >= vocabulary ||
            (rows->labels[i] != LABEL_MASKED && (uint32_t)rows->labels[i] >= vocabulary))
            return false;
    return true;
}

int intake_request(struct bus *reader, const struct shape *shape, struct row_request request,
                   message_t **rows)
{
    Lazylora__BatchRequest wanted = LAZYLORA__BATCH_REQUEST__INIT;
    wanted.dataset = (uint32_t)request.dataset;
    wanted.step = (uint32_t)request.step;
    wanted.first_row = request.first_row;
    wanted.max_tokens = request.max_tokens;
    wanted.seed = request.seed;
    TRY(bus_ask(reader, MESSAGE(BATCH_REQUEST, .batch_request = &wanted), BODY(BATCH), rows));
    return rows_are_valid((*rows)->batch, shape->vocabulary, request.max_tokens)
               ? STATUS_OK
               : bus_reject(reader, *rows);
}

void intake_add_row(struct batch *batch, const message_t *rows, size_t index, size_t first,
                    int adapter)
{
    const Lazylora__Batch *sent = rows->batch;
    struct sequence *sequence =
        batch_add(batch, sent->ids + first, sent->labels + first, sent->lengths[index], adapter);
    sequence->row = sent->rows[index];
    sequence->label_bytes = sent->label_bytes[index];
    sequence->dataset = sent->dataset;
    sequence->loss_kind = sent->sides[index] == SIDE_NONE ? LOSS_SFT : sent->loss;
    sequence->marks = (struct row_marks){sent->sides[index], sent->weights[index]};
    if (loss_trains_prompts(sequence->loss_kind) && sequence->marks.side == SIDE_CHOSEN)
        batch_train_prompt(batch);
}

size_t intake_example_tokens(const message_t *rows, size_t index)
{
    const Lazylora__Batch *sent = rows->batch;
    index -= sent->sides[index] == SIDE_REJECTED;
    return (size_t)sent->lengths[index] +
           (sent->sides[index] == SIDE_CHOSEN ? sent->lengths[index + 1] : 0);
}

size_t intake_add_fitting(struct batch *batch, const message_t *rows, size_t room, bool skips,
                          int adapter)
{
    const Lazylora__Batch *sent = rows->batch;
    size_t added = 0;
    bool fits = true;
    for (size_t i = 0, first = 0; i < sent->n_lengths && (fits || skips);
         first += sent->lengths[i++]) {
        if (sent->sides[i] != SIDE_REJECTED)
            fits = intake_example_tokens(rows, i) <= room;
        if (!fits)
            continue;
        intake_add_row(batch, rows, i, first, adapter);
        room -= sent->lengths[i];
        added++;
    }
    return added;
}

void intake_add_rows(struct batch *batch, const message_t *rows, int adapter)
{
    for (size_t i = 0, first = 0; i < rows->batch->n_lengths; first += rows->batch->lengths[i++])
        intake_add_row(batch, rows, i, first, adapter);
}
