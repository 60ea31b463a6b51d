#include "proto/util/alloc.h"
#include "reader/encode/set_aside.h"

static int set_aside(struct job *job)
{
    TRY(set_aside_rows(job));
    return job_save(job);
}

int main(int argc, char **argv)
{
    return job_main("lazylora-set-aside",
                    "Prepares a run: holds out the rows that lazylora-budget has asked for.", argc,
                    argv, set_aside);
}
