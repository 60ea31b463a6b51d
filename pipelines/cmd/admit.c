#include "pipelines/evaluate/admission.h"
#include "pipelines/evaluate/pruning.h"

static int admit(struct job *job)
{
    TRY(pruning_admit(job));
    return protocol_admit(job);
}

int main(int argc, char **argv)
{
    return job_main("lazylora-admit",
                    "Refuses a job whose protocol could not give an honest verdict, or whose sets "
                    "of experts do not fit the model.",
                    argc, argv, admit);
}
