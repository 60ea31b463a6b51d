#include "compute/plan/watch.h"

#include "compute/plan/division.h"
#include "proto/util/alloc.h"

enum { LONG_RUN_SECONDS = 3600, MEASUREMENTS = 10 };

int watch_plan_job(struct job *job, struct plan *plan, bool *awaits_rows)
{
    const struct settings *settings = &job->settings;
    AUTO_JOB struct job draft = {0};
    TRY(job_open(job->folder, &draft));
    TRY(plan_job(job, plan));
    *awaits_rows = false;
    if (!job_would_train(job) || job->previous)
        return STATUS_OK;
    if (job->rows_set_aside || settings->patience) {
        job->measure_every = settings->eval_every ? 0 : divide_up(plan->steps, MEASUREMENTS);
        return job_save(job);
    }
    /* A user's own script may not know of that step. */
    if (!getenv("LAZYLORA_SETS_ASIDE"))
        return STATUS_OK;
    draft.rows_set_aside = job_usual_rows_aside(job);
    *awaits_rows = draft.rows_set_aside && !settings->given.hold_out && plan->recipe_reason &&
                   plan_total_seconds(plan) >= LONG_RUN_SECONDS;
    TRY(division_agree("rows aside", awaits_rows));
    return *awaits_rows ? job_save(&draft) : STATUS_OK;
}
