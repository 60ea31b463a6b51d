#include "compute/jobs/ending.h"

#include "compute/peers/announce.h"
#include "proto/cluster/ranks.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"

static int follow_first_rank(struct subject subject, bool *answer)
{
    if (ranks_count() == 1)
        return STATUS_OK;
    AUTO_GATHERED struct gathered all = {0};
    TRY(ranks_gather_equal(subject, answer, sizeof *answer, &all));
    *answer = *(const uint8_t *)all.parts[0];
    return STATUS_OK;
}

int ending_heed_stop(struct engine *engine, size_t step)
{
    AUTO_FREE char *path = run_path(engine->job->folder, RUN_STOP_WANTED);
    bool is_wanted = file_exists(path);
    TRY(follow_first_rank((struct subject){"stop", step}, &is_wanted));
    if (!is_wanted)
        return STATUS_OK;
    TRY(exchange_steps_done(&engine->exchange, &(size_t){0}));
    TRY(announce_flush(engine->stage));
    /* mpirun ends every rank when one has stopped. */
    TRY(follow_first_rank((struct subject){"saved", step}, &is_wanted));
    stage_stop_job();
}

/* An extension raises the rate, so the count begins again there. */
static int check_stalled(const struct job *job, size_t adapter, size_t steps_done,
                         bool *has_stalled)
{
    AUTO_FREE char *home = job_adapter_home(job, adapter), *path = run_path(home, RUN_BEST_RECORD);
    json_auto_t *best = NULL;
    *has_stalled = false;
    if (!file_exists(path))
        return STATUS_OK;
    TRY(file_load_json(path, &best));
    const struct size_list extended = job->extended_at;
    const size_t every = job_measures_every(job),
                 since = size_max(field_size(best, "step"),
                                  extended.count ? extended.at[extended.count - 1] : 0);
    *has_stalled = steps_done / every >= since / every + job->settings.patience;
    return STATUS_OK;
}

int ending_check_patience(struct engine *engine, size_t steps_done, bool *has_run_out)
{
    const struct job *job = engine->job;
    *has_run_out = job->settings.patience > 0;
    for (size_t i = 0; *has_run_out && i < job->adapter_count; i++)
        if (steps_done < job->adapters[i].steps)
            TRY(check_stalled(job, i, steps_done, has_run_out));
    TRY(follow_first_rank((struct subject){"patience", steps_done}, has_run_out));
    AUTO_FREE char *path = run_path(job->folder, RUN_STALLED);
    return *has_run_out ? file_publish(path, "", 0) : STATUS_OK;
}
