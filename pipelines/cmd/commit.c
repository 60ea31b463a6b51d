#include "pipelines/configure/continuity.h"

int main(int argc, char **argv)
{
    return job_main("lazylora-commit",
                    "Prepares a job: makes a checked draft the run's own run.json.", argc, argv,
                    continuity_commit);
}
