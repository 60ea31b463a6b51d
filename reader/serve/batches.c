#include "reader/serve/batches.h"

#include "proto/util/alloc.h"

/* A token and its label take a few bytes each in a message. */
enum { REQUEST_TOKEN_LIMIT = MESSAGE_LIMIT_BYTES / 8 };

struct row_list {
    uint64_t *numbers;
    struct token_row *rows;
    size_t count, capacity, tokens;
};

static void row_list_free(struct row_list *list)
{
    free(list->numbers);
    free(list->rows);
}

static void add_row(struct row_list *list, uint64_t number, const struct token_row *row)
{
    if (list->count == list->capacity) {
        list->capacity = size_max(64, 2 * list->capacity);
        list->numbers = reallocate(list->numbers, list->capacity, sizeof *list->numbers);
        list->rows = reallocate(list->rows, list->capacity, sizeof *list->rows);
    }
    list->numbers[list->count] = number;
    list->rows[list->count++] = *row;
    list->tokens += row->length;
}

static void close_dataset(struct open_dataset *dataset)
{
    if (dataset->is_open)
        token_file_close(&dataset->file);
    dataset->is_open = false;
}

static int open_dataset(struct open_dataset *dataset, const struct job *job, size_t index)
{
    if (dataset->is_open && dataset->index == index)
        return STATUS_OK;
    close_dataset(dataset);
    AUTO_FREE char *path = job_dataset_path(job, index);
    TRY(token_file_open(path, &dataset->file));
    dataset->is_open = true;
    dataset->index = index;
    return STATUS_OK;
}

static int list_step(struct batches *batches, const struct job *job,
                     const Lazylora__BatchRequest *request, struct row_list *list)
{
    struct schedule *schedule = &batches->schedule;
    const struct token_file *file = &batches->trained.file;
    if (!batches->trained.is_open || batches->trained.index != request->dataset ||
        schedule->seed != request->seed) {
        TRY(open_dataset(&batches->trained, job, request->dataset));
        if (!file->totals.label_tokens)
            return FAIL("%s has no label to train on", file->path);
        schedule_close(schedule);
        schedule_open_for(schedule, job, file, job->layout.batch_tokens, request->seed);
    }
    schedule_seek(schedule, request->step);
    for (size_t i = 0; i < schedule->row_count; i++) {
        struct token_row row;
        TRY(token_file_row(file, schedule->rows[i], &row));
        add_row(list, schedule->rows[i], &row);
    }
    return STATUS_OK;
}

/* A first row that is over the limit comes alone, so that no row is ever passed over. */
static int list_in_order(struct batches *batches, const struct job *job,
                         const Lazylora__BatchRequest *request, struct row_list *list)
{
    TRY(open_dataset(&batches->other, job, request->dataset));
    const struct token_file *file = &batches->other.file;
    const size_t limit = size_min(request->max_tokens, REQUEST_TOKEN_LIMIT);
    for (uint64_t number = request->first_row; number < file->totals.rows; number++) {
        struct token_row row;
        TRY(token_file_row(file, number, &row));
        const size_t length =
            row.marks.side == SIDE_CHOSEN ? file->trained_lengths[number] : row.length;
        if (list->count > 0 && row.marks.side != SIDE_REJECTED && list->tokens + length > limit)
            break;
        add_row(list, number, &row);
    }
    return STATUS_OK;
}

static int send_rows(const struct open_dataset *dataset, const struct row_list *list,
                     struct stage *stage)
{
    const struct token_file *file = &dataset->file;
    AUTO_FREE uint32_t *lengths = allocate(list->count, sizeof *lengths);
    AUTO_FREE uint32_t *label_bytes = allocate(list->count, sizeof *label_bytes);
    AUTO_FREE uint32_t *sides = allocate(list->count, sizeof *sides);
    AUTO_FREE float *weights = allocate(list->count, sizeof *weights);
    AUTO_FREE int32_t *ids = allocate(list->tokens, sizeof *ids);
    AUTO_FREE int32_t *labels = allocate(list->tokens, sizeof *labels);
    for (size_t i = 0, token = 0; i < list->count; token += lengths[i++]) {
        lengths[i] = list->rows[i].length;
        label_bytes[i] = list->rows[i].label_bytes;
        sides[i] = list->rows[i].marks.side;
        weights[i] = list->rows[i].marks.weight;
        TRY(token_file_read(file, &list->rows[i], ids + token, labels + token));
    }
    Lazylora__Batch batch = LAZYLORA__BATCH__INIT;
    batch.n_rows = batch.n_lengths = batch.n_label_bytes = batch.n_sides = batch.n_weights =
        list->count;
    batch.n_ids = batch.n_labels = list->tokens;
    batch.rows = list->numbers;
    batch.lengths = lengths;
    batch.label_bytes = label_bytes;
    batch.sides = sides;
    batch.weights = weights;
    batch.ids = (uint32_t *)ids;
    batch.labels = labels;
    batch.dataset = (uint32_t)dataset->index;
    batch.loss = loss_named(stage->job.datasets[dataset->index].loss);
    return bus_send(&stage->server, MESSAGE(BATCH, .batch = &batch));
}

int batches_answer(struct batches *batches, struct stage *stage, const message_t *message)
{
    const Lazylora__BatchRequest *request = message->batch_request;
    const struct job *job = &stage->job;
    /* Compute may look one step ahead. */
    if (request->dataset >= job->dataset_count || request->step > job->layout.steps + 1)
        return bus_reject(&stage->server, message);
    __attribute__((cleanup(row_list_free))) struct row_list list = {0};
    TRY((request->step ? list_step : list_in_order)(batches, job, request, &list));
    return send_rows(request->step ? &batches->trained : &batches->other, &list, stage);
}

void batches_close(struct batches *batches)
{
    schedule_close(&batches->schedule);
    close_dataset(&batches->trained);
    close_dataset(&batches->other);
}
