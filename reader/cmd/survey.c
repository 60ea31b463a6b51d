#include "reader/verify/survey.h"
#include "proto/run/job.h"
#include "proto/util/alloc.h"
#include "reader/trunk/origin.h"

static int check_routing(const struct job *job)
{
    if ((job->kind != JOB_TRACE && !job->settings.trace) ||
        shape_has_experts(&job->shape, job->shape.layers - 1))
        return STATUS_OK;
    return REFUSE("%s has no experts, so there is no routing to trace; %s",
                  job->settings.model.at[0],
                  job->settings.trace ? "leave out --trace" : "give --model a mixture of experts");
}

static int survey(struct job *job)
{
    TRY(checkpoint_survey(&job->settings, job->kind == JOB_PLAN, &job->model, &job->shape));
    TRY(check_routing(job));
    if (!job->model.download_bytes)
        TRY(trunk_check_current(checkpoint_source_of(&job->settings)));
    return job_save(job);
}

int main(int argc, char **argv)
{
    return job_main("lazylora-survey", "Prepares a job: checks and describes its model.", argc,
                    argv, survey);
}
