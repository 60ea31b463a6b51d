#include "pipelines/configure/kept_work.h"

int main(int argc, char **argv)
{
    return job_main("lazylora-adopt",
                    "Prepares a job: takes over the work that the same command left at a stop.",
                    argc, argv, kept_work_adopt);
}
