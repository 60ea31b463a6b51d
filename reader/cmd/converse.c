#include "proto/util/alloc.h"
#include "reader/generate/dialogue.h"

#include <fcntl.h>
#include <signal.h>

enum { MESSAGES_DESCRIPTOR = 3, TURNS_DESCRIPTOR = 4 };

static int converse(struct job *job)
{
    signal(SIGINT, SIG_IGN); /* Ctrl-C ends compute, and so the conversation */
    signal(SIGPIPE, SIG_IGN);
    /* A template's renderer must not keep compute's input open. */
    fcntl(TURNS_DESCRIPTOR, F_SETFD, FD_CLOEXEC);
    FILE *turns = fdopen(TURNS_DESCRIPTOR, "w");
    if (!job->settings.converses || !turns)
        return REFUSE("%s is not a conversation that 'lazylora generate' has begun", job->folder);
    const int status =
        dialogue_hold(job, (struct dialogue_streams){MESSAGES_DESCRIPTOR, turns, stdin});
    fclose(turns);
    return status;
}

int main(int argc, char **argv)
{
    return job_main("lazylora-converse",
                    "Sends the messages on descriptor 3 to a generate job's compute stage on "
                    "descriptor 4, and prints the answers that it sends to its input.",
                    argc, argv, converse);
}
