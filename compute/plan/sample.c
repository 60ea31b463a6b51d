#include "compute/plan/sample.h"

#include "compute/plan/plan.h"
#include "compute/sweep/engine.h"
#include "proto/run/schedule.h"
#include "proto/util/alloc.h"

#include <math.h>

/* Smaller batches are averaged over this many tokens. */
enum { ENOUGH_TOKENS = 16384 };

static int add_row(struct batch *sample, const struct token_file *data, size_t number)
{
    struct token_row row;
    AUTO_FREE int32_t *ids = NULL, *labels = NULL;
    TRY(token_file_load(data, number, &row, &ids, &labels));
    batch_add(sample, (const uint32_t *)ids, labels, row.length, NO_ADAPTER)->marks = row.marks;
    return STATUS_OK;
}

static int add_rows(struct batch *sample, const struct job *job, const struct token_file *data)
{
    const size_t asked = job->previous ? job->previous->layout.batch_tokens
                                       : job->settings.batch_tokens,
                 most = size_max(asked ? size_min(asked, LARGEST_AUTO_BATCH) : LARGEST_AUTO_BATCH,
                                 size_max(ENOUGH_TOKENS, data->totals.longest));
    int status = STATUS_OK;
    if (!job_would_train(job)) {
        for (size_t row = 0; !status && row < data->totals.rows && sample->tokens < most; row++)
            status = add_row(sample, data, row);
        return status;
    }
    struct schedule schedule;
    schedule_open(&schedule, data, most, job->adapters[0].seed, !job->settings.no_shuffle);
    schedule_seek(&schedule, 1);
    for (size_t i = 0; !status && i < schedule.row_count; i++)
        status = add_row(sample, data, schedule.rows[i]);
    schedule_close(&schedule);
    return status;
}

int sample_read(const struct job *job, struct batch *sample)
{
    AUTO_FREE char *path =
        job_dataset_path(job, job_would_train(job) ? job->adapters[0].dataset : 0);
    struct token_file data;
    TRY(token_file_open(path, &data));
    const int status = add_rows(sample, job, &data);
    token_file_close(&data);
    return status;
}

/* The rows from `first` that fill a batch, and at least one. Its tokens keep their numbers. */
static struct batch batch_from(const struct batch *sample, size_t first, size_t batch_tokens)
{
    struct batch batch = *sample;
    batch.sequences += first;
    const size_t start = batch.sequences->first;
    for (batch.count = 1; first + batch.count < sample->count; batch.count++)
        if (batch.sequences[batch.count].first + batch.sequences[batch.count].count - start >
            batch_tokens)
            break;
    if (batch.sequences[batch.count - 1].marks.side == SIDE_CHOSEN && batch.count > 1)
        batch.count--;
    batch.tokens = batch.sequences[batch.count - 1].first + batch.sequences[batch.count - 1].count;
    return batch;
}

static void add_pieces(struct computed *sums, const struct pieces *pieces, size_t call_tokens)
{
    for (const struct piece *piece = pieces->items; piece < pieces->items + pieces->count;
         piece++) {
        const double count = (double)piece->count, past = (double)piece->past;
        const bool has_company = piece > pieces->items && piece[-1].parent == piece->parent;
        sums->length += count * (2 * past + count);
        sums->past_keys += has_company ? past * count / (double)call_tokens : past;
    }
    sums->tokens += (double)pieces->tokens;
    for (size_t token = 0; token < pieces->tokens; token++)
        sums->labels += pieces->label_counts[token] > 0;
}

struct computed sample_measure(const struct batch *sample, const struct workload *work,
                               const struct job_layout *layout)
{
    struct computed sums = {0};
    double tokens = 0, labels = 0, full_tokens = 0, full_batches = 0;
    for (size_t first = 0; first < sample->count && tokens < ENOUGH_TOKENS;) {
        const struct batch batch = batch_from(sample, first, layout->batch_tokens);
        struct pieces pieces;
        pieces_cut(&pieces, &batch,
                   layout_cutting(layout, &work->shape, work->job->settings.trace));
        add_pieces(&sums, &pieces, layout->attention_tokens);
        pieces_free(&pieces);
        tokens = (double)batch.tokens;
        for (const size_t end = first + batch.count; first < end; first++)
            labels += (double)sample->sequences[first].label_count;
        if (first < sample->count) { /* the sample's end cuts the last one short */
            full_tokens = tokens;
            full_batches++;
        }
    }
    const double room = full_batches * (double)layout->batch_tokens;
    return (struct computed){room > 0 ? fmin(1, full_tokens / room) : 1, sums.tokens / tokens,
                             labels > 0 ? sums.labels / labels : 1, sums.length / sums.tokens,
                             sums.past_keys / sums.tokens};
}
