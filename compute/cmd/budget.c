#include "compute/plan/summary.h"
#include "compute/plan/watch.h"
#include "proto/cluster/ranks.h"
#include "proto/util/alloc.h"

static int run(struct job *job)
{
    struct plan plan;
    bool awaits_rows = false;
    TRY(watch_plan_job(job, &plan, &awaits_rows));
    if (awaits_rows)
        return STATUS_OK;
    if (job->kind == JOB_PLAN)
        (job->settings.json ? summary_print_json : summary_print)(&plan, stdout);
    else if (job_trains(job) && !ranks_own() && !job->previous)
        summary_print(&plan, stderr);
    else if (job->kind == JOB_EVAL || job->kind == JOB_GENERATE)
        summary_print_time(&plan, stderr);
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    return job_main("lazylora-budget", "Prepares a job: chooses its batch and divides its memory.",
                    argc, argv, run);
}
