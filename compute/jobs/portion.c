#include "compute/jobs/portion.h"

#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"

void portion_add_rows(struct batch *batch, const message_t *rows, size_t adapter,
                      const struct shares *shares)
{
    const Lazylora__Batch *sent = rows->batch;
    AUTO_FREE uint8_t *owners = allocate(sent->n_lengths, sizeof *owners);
    AUTO_FREE uint32_t *lengths = allocate(sent->n_lengths, sizeof *lengths);
    const size_t together = sent->n_sides ? side_rows(sent->sides[0]) : 1;
    for (size_t i = 0; i < sent->n_lengths; i += together)
        lengths[i / together] = (uint32_t)intake_example_tokens(rows, i);
    shares_deal(shares, lengths, sent->n_lengths / together, owners);
    for (size_t i = 0, first = 0; i < sent->n_lengths; first += sent->lengths[i++]) {
        if (owners[i / together] == ranks_own()) {
            intake_add_row(batch, rows, i, first, (int)adapter);
            continue;
        }
        size_t labels = 0;
        for (size_t token = first + 1; token < first + sent->lengths[i]; token++)
            labels += sent->labels[token] != LABEL_MASKED;
        loss_size_add(&batch->elsewhere[adapter], sent->lengths[i], labels, sent->sides[i]);
    }
}

void portion_trim_rows(message_t *rows, size_t count)
{
    Lazylora__Batch *sent = rows->batch;
    while (sent->n_rows > count) {
        sent->n_lengths = sent->n_label_bytes = sent->n_sides = sent->n_weights = --sent->n_rows;
        sent->n_labels = sent->n_ids -= sent->lengths[sent->n_rows];
    }
}

static void add_totals(struct resume_point *total, const struct resume_point *part)
{
    for (size_t adapter = 0; adapter < ADAPTER_LIMIT; adapter++) {
        loss_total_add(&total->trained[adapter], part->trained[adapter]);
        loss_total_add(&total->riding[adapter], part->riding[adapter]);
        tally_merge(&total->trained_preferences[adapter], &part->trained_preferences[adapter]);
        tally_merge(&total->riding_preferences[adapter], &part->riding_preferences[adapter]);
    }
    total->bytes_read += part->bytes_read;
    total->retries += part->retries;
    total->scratch_bytes += part->scratch_bytes;
    if (part->forward_seconds + part->backward_seconds <=
        total->forward_seconds + total->backward_seconds)
        return;
    total->forward_seconds = part->forward_seconds;
    total->backward_seconds = part->backward_seconds;
    total->wait_seconds = part->wait_seconds;
    total->disk_seconds = part->disk_seconds;
}

int portion_pool_totals(struct resume_point *point)
{
    if (ranks_count() == 1)
        return STATUS_OK;
    AUTO_GATHERED struct gathered all = {0};
    TRY(ranks_gather_equal((struct subject){"scores", point->step}, point, sizeof *point, &all));
    *point = (struct resume_point){.step = point->step};
    for (size_t rank = 0; rank < ranks_count(); rank++)
        add_totals(point, all.parts[rank]);
    return STATUS_OK;
}
