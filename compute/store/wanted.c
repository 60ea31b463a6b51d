#include "compute/store/wanted.h"

#include "proto/run/recipe.h"
#include "proto/run/schedule.h"
#include "proto/util/alloc.h"

struct search {
    const struct job *job;
    size_t steps_done;
    sequence_visitor *visit;
    void *context;
};

static void note_trained_rows(const struct search *search, const struct job_adapter *adapter,
                              const struct token_file *data, bool *wanted)
{
    const struct job *job = search->job;
    struct schedule schedule;
    schedule_open_for(&schedule, job, data, job->layout.batch_tokens, adapter->seed);
    schedule_seek(&schedule, search->steps_done);
    /* The epoch after this one is whole, so there is nothing new beyond it. */
    const size_t last_epoch = schedule.epoch + 1;
    /* The last update is checked on rows of the step that would follow it. */
    const size_t last_step = adapter->steps + layout_measures_steps(&job->layout);
    while (schedule.step < last_step && schedule.epoch <= last_epoch) {
        schedule_seek(&schedule, schedule.step + 1);
        for (size_t i = 0; i < schedule.row_count; i++)
            wanted[schedule.rows[i]] = true;
    }
    schedule_close(&schedule);
}

static int visit_row(const struct search *search, const struct token_file *data, size_t number)
{
    struct token_row row;
    AUTO_FREE int32_t *ids = NULL, *labels = NULL;
    TRY(token_file_load(data, number, &row, &ids, &labels));
    return search->visit(search->context, (const uint32_t *)ids, row.length);
}

/* The first dataset with the same rows: variants often name one file. */
static size_t original_of(const struct job *job, size_t index)
{
    const char *fingerprint = job->datasets[index].fingerprint;
    for (size_t i = 0; i < index; i++)
        if (text_equal(job->datasets[i].fingerprint, fingerprint))
            return i;
    return index;
}

static int visit_dataset(const struct search *search, size_t index, const struct token_file *data)
{
    const struct job *job = search->job;
    bool measured = false;
    for (size_t i = index; i < job->dataset_count; i++)
        measured |= job->datasets[i].purpose != PURPOSE_TRAIN && original_of(job, i) == index;
    AUTO_FREE bool *trained = allocate(data->totals.rows, sizeof *trained);
    /* The job that fills the cache applies no adapter, but run.json still lists them. */
    for (size_t i = 0; !measured && i < job->run_adapter_count; i++)
        if (original_of(job, job->adapters[i].dataset) == index)
            note_trained_rows(search, &job->adapters[i], data, trained);
    for (size_t row = 0; row < data->totals.rows; row++)
        if (measured || trained[row])
            TRY(visit_row(search, data, row));
    return STATUS_OK;
}

int wanted_visit(const struct job *job, size_t steps_done, sequence_visitor *visit, void *context)
{
    const struct search search = {job, steps_done, visit, context};
    for (size_t i = 0; i < job->dataset_count; i++) {
        if (original_of(job, i) != i)
            continue;
        AUTO_FREE char *path = job_dataset_path(job, i);
        struct token_file data;
        TRY(token_file_open(path, &data));
        const int status = visit_dataset(&search, i, &data);
        token_file_close(&data);
        TRY(status);
    }
    return STATUS_OK;
}
