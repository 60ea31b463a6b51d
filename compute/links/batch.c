#include "compute/links/batch.h"

#include "proto/base.h"
#include "proto/tokens.h"

void batch_free(struct batch *batch)
{
    free(batch->sequences);
    free(batch->ids);
    free(batch->targets);
    free(batch->adapters);
    free(batch->losses);
    *batch = (struct batch){0};
}

struct sequence *batch_add(struct batch *batch, const uint32_t *ids, const int32_t *labels,
                           size_t count, int adapter)
{
    const size_t first = batch->tokens;
    batch->tokens += count;
    batch->sequences = reallocate(batch->sequences, batch->count + 1, sizeof *batch->sequences);
    batch->ids = reallocate(batch->ids, batch->tokens, sizeof *batch->ids);
    batch->targets = reallocate(batch->targets, batch->tokens, sizeof *batch->targets);
    batch->adapters = reallocate(batch->adapters, batch->tokens, sizeof *batch->adapters);
    batch->losses = reallocate(batch->losses, batch->tokens, sizeof *batch->losses);

    struct sequence *sequence = &batch->sequences[batch->count++];
    *sequence = (struct sequence){.first = first, .count = count, .adapter = adapter};
    for (size_t i = 0; i < count; i++) {
        batch->ids[first + i] = ids[i];
        batch->targets[first + i] = labels && i + 1 < count ? labels[i + 1] : LABEL_MASKED;
        batch->adapters[first + i] = (int8_t)adapter;
        batch->losses[first + i] = 0;
        sequence->label_count += batch->targets[first + i] != LABEL_MASKED;
    }
    return sequence;
}

void batch_repeat(struct batch *batch, int adapter)
{
    const size_t count = batch->count, tokens = batch->tokens;
    AUTO_FREE uint32_t *ids = allocate(tokens, sizeof *ids);
    AUTO_FREE int32_t *labels = allocate(tokens + 1, sizeof *labels);
    memcpy(ids, batch->ids, tokens * sizeof *ids);
    memcpy(labels + 1, batch->targets, tokens * sizeof *labels);
    for (size_t i = 0; i < count; i++) {
        const struct sequence original = batch->sequences[i];
        batch_add(batch, ids + original.first, labels + original.first, original.count, adapter);
    }
}

void batch_train_all(struct batch *batch)
{
    batch->trained_count = batch->count;
    batch->trained_tokens = batch->tokens;
}

double batch_mean_loss(const struct batch *batch)
{
    double total = 0;
    size_t labels = 0;
    for (size_t i = 0; i < batch->count; i++) {
        total += batch->sequences[i].loss;
        labels += batch->sequences[i].label_count;
    }
    return total / (double)labels;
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
        rows->n_ids != tokens || rows->n_labels != tokens || tokens > max_tokens)
        return false;
    for (size_t i = 0; i < tokens; i++)
        if (rows->ids[i] >= vocabulary ||
            (rows->labels[i] != LABEL_MASKED && (uint32_t)rows->labels[i] >= vocabulary))
            return false;
    return true;
}

int batch_request(struct bus *reader, const struct shape *shape, struct row_request request,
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

void batch_add_row(struct batch *batch, const message_t *rows, size_t index, size_t first,
                   int adapter)
{
    const Lazylora__Batch *sent = rows->batch;
    struct sequence *sequence =
        batch_add(batch, sent->ids + first, sent->labels + first, sent->lengths[index], adapter);
    sequence->row = sent->rows[index];
    sequence->label_bytes = sent->label_bytes[index];
}

void batch_add_rows(struct batch *batch, const message_t *rows, int adapter)
{
    for (size_t i = 0, first = 0; i < rows->batch->n_lengths; first += rows->batch->lengths[i++])
        batch_add_row(batch, rows, i, first, adapter);
}
