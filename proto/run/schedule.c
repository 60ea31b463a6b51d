#include "proto/run/schedule.h"

#include "proto/util/alloc.h"
#include "proto/util/random.h"

static void start_epoch(struct schedule *schedule, size_t epoch)
{
    schedule->epoch = epoch;
    schedule->position = schedule->order_count = 0;
    for (uint32_t row = 0; row < schedule->data->totals.rows; row++)
        if (schedule->data->trained_lengths[row])
            schedule->order[schedule->order_count++] = row;
    uint64_t state = schedule->seed;
    state = random_next(&state) ^ epoch;
    for (size_t left = schedule->order_count; schedule->shuffle && left > 1; left--) {
        const size_t other = random_next(&state) % left;
        const uint32_t row = schedule->order[other];
        schedule->order[other] = schedule->order[left - 1];
        schedule->order[left - 1] = row;
    }
}

static void rewind_schedule(struct schedule *schedule)
{
    schedule->step = 0;
    memset(schedule->last_step, 0, schedule->data->totals.rows * sizeof *schedule->last_step);
    start_epoch(schedule, 0);
}

static void advance(struct schedule *schedule)
{
    schedule->step++;
    schedule->row_count = schedule->tokens = 0;
    for (;;) {
        const uint32_t row = schedule->order[schedule->position];
        const size_t length = schedule->data->trained_lengths[row];
        if (schedule->row_count > 0 && (schedule->last_step[row] == schedule->step ||
                                        schedule->tokens + length > schedule->batch_tokens))
            return;
        schedule->last_step[row] = (uint32_t)schedule->step;
        schedule->rows[schedule->row_count++] = row;
        if (token_file_is_paired(schedule->data))
            schedule->rows[schedule->row_count++] = row + 1;
        schedule->tokens += length;
        if (++schedule->position < schedule->order_count)
            continue;
        start_epoch(schedule, schedule->epoch + 1);
        if (schedule->epoch == schedule->epochs ||
            size_list_has(schedule->earlier_epochs, schedule->epoch))
            return;
    }
}

void schedule_open(struct schedule *schedule, const struct token_file *data, size_t batch_tokens,
                   uint64_t seed, bool shuffle)
{
    const size_t rows = data->totals.rows;
    *schedule = (struct schedule){
        .data = data,
        .batch_tokens = batch_tokens,
        .seed = seed,
        .shuffle = shuffle,
        .order = allocate(rows, sizeof(uint32_t)),
        .last_step = allocate(rows, sizeof(uint32_t)),
        .rows = allocate(size_min(rows, batch_tokens), sizeof(uint32_t)),
    };
    rewind_schedule(schedule);
}

void schedule_open_for(struct schedule *schedule, const struct job *job,
                       const struct token_file *data, size_t batch_tokens, uint64_t seed)
{
    schedule_open(schedule, data, batch_tokens, seed, !job->settings.no_shuffle);
    if (!job->exact_epochs)
        return;
    schedule->epochs = job->settings.steps ? 0 : size_max(1, job->settings.epochs);
    schedule->earlier_epochs = job->earlier_epochs;
}

void schedule_close(struct schedule *schedule)
{
    free(schedule->order);
    free(schedule->last_step);
    free(schedule->rows);
    *schedule = (struct schedule){0};
}

void schedule_seek(struct schedule *schedule, size_t step)
{
    if (step < schedule->step)
        rewind_schedule(schedule);
    while (schedule->step < step)
        advance(schedule);
}

size_t schedule_steps_for(struct schedule *schedule, size_t epochs)
{
    rewind_schedule(schedule);
    while (schedule->epoch < epochs)
        advance(schedule);
    return schedule->step;
}
