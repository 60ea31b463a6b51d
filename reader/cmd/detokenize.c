#include "reader/generate/transcript.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>

static int detokenize(struct job *job)
{
    /* Ctrl-C ends the input, and what hours have been spent on is still printed. */
    signal(SIGINT, SIG_IGN);
    setlocale(LC_CTYPE, "C.UTF-8");
    struct transcript transcript;
    TRY(transcript_open(&transcript, job));
    int status = STATUS_OK;
    for (bool has_ended = false; status == STATUS_OK && !has_ended;)
        status = transcript_read_sweep(&transcript, stdin, &has_ended);
    transcript_close(&transcript);
    return status;
}

int main(int argc, char **argv)
{
    return job_main(
        "lazylora-detokenize",
        "Prints as text the ids that a generate job's compute stage sends to its input.", argc,
        argv, detokenize);
}
