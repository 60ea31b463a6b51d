#include "optim/choose/adapt.h"
#include "proto/base.h"

int main(int argc, char **argv)
{
    struct job job;
    int status = job_open_from_arguments(
        "lazylora-adapt", "Works out a job's adapters from its flags, and adds them to run.json.",
        argc, argv, &job);
    if (status == STATUS_OK)
        status = adapt_job(&job);
    if (status == STATUS_OK)
        status = job_save(&job);
    job_close(&job);
    return error_finish(status);
}
