#include "optim/train/serve.h"
#include "tests/fuzz/harness/harness.h"
#include "tests/fuzz/messages/listeners.h"

static int ignore_warning(void *context, const char *text)
{
    (void)context, (void)text;
    return STATUS_OK;
}

int listen_as_optim(struct stage *stage, void *unused)
{
    (void)unused;
    struct trainer trainer;
    MUST(trainer_open(&trainer, &stage->job, (struct listener){ignore_warning, NULL}));
    const int status = optim_serve(&trainer, &stage->server, &stage->arena);
    trainer_close(&trainer);
    return status;
}
