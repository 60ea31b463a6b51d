#include "proto/run/stage.h"
#include "proto/run/paths.h"

#include "proto/util/alloc.h"
#include "proto/util/files.h"

#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>
#include <zmq.h>

enum { PEERS_OF_PREFETCH = 4 };

int stage_sockets_of(const char *folder, char **sockets)
{
    AUTO_FREE char *path = run_path(folder, RUN_SOCKETS);
    size_t bytes = 0;
    if (!file_exists(path))
        return REFUSE("nothing is running in %s: it has no file 'sockets'", folder);
    TRY(file_load(path, PATH_MAX, sockets, &bytes));
    (*sockets)[strcspn(*sockets, "\n")] = '\0';
    return STATUS_OK;
}

/* 0 if there is none. */
static pid_t launcher_pid(void)
{
    const char *launcher = getenv("LAZYLORA_LAUNCHER");
    return launcher ? (pid_t)strtol(launcher, NULL, 10) : 0;
}

/* A script that is killed outright must not leave its stages running. */
static int follow_launcher(void)
{
    if (launcher_pid() <= 0)
        return STATUS_OK;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return kill(launcher_pid(), 0) == 0 ? STATUS_OK : STATUS_PEER_LOST;
}

void stage_stop_job(void)
{
    kill(launcher_pid() > 0 ? launcher_pid() : getpid(), SIGTERM);
    for (;;)
        pause();
}

static int join(struct stage *stage)
{
    TRY(follow_launcher());
    const struct job_layout *layout = &stage->job.layout;
    stage->arena.pool_offset = layout->exchange_bytes;
    stage->arena.bytes = stage->arena.pool_offset + layout->pool_bytes;
    if (!job_is_surveyed(&stage->job) || !stage->arena.bytes ||
        stage->arena.pool_offset % PAGE_BYTES)
        return REFUSE("%s/run.json has no valid layout; prepare the job first", stage->job.folder);
    TRY(stage_sockets_of(stage->job.folder, &stage->sockets));

    AUTO_FREE char *arena_path = text_printf("%s/arena", stage->sockets);
    if (text_equal(stage->name, "prefetch"))
        TRY(arena_host(&stage->arena, arena_path, PEERS_OF_PREFETCH, &stage->all_left));
    else
        TRY(arena_join(&stage->arena, arena_path));

    stage->context = zmq_ctx_new();
    AUTO_FREE char *own_path = text_printf("%s/%s", stage->sockets, stage->name);
    if (!text_equal(stage->name, "compute"))
        TRY(bus_serve(&stage->server, stage->context, own_path));
    if (text_equal(stage->name, "tracer"))
        return STATUS_OK;
    TRY(stage_connect(stage, "tracer", &stage->tracer));
    Lazylora__Hello hello = LAZYLORA__HELLO__INIT;
    hello.stage = (char *)stage->name;
    hello.pid = (uint32_t)getpid();
    TRY(bus_send(&stage->tracer, EVENT(HELLO, .hello = &hello)));
    /* Waiting here means that no stage is still connecting when a short job ends. */
    return bus_ask(&stage->tracer, SIGNAL(FLUSH, flush), BODY(DONE), NULL);
}

int stage_run(const char *name, struct job *job, int (*body)(struct stage *stage, void *context),
              void *context)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a file-size limit is then an error like a full disk */
    struct stage stage = {.name = name, .job = *job};
    *job = (struct job){0};
    if (getenv("LAZYLORA_FILLING") && job_trains(&stage.job))
        job_turn_to_filling(&stage.job);
    int status = join(&stage);
    if (status == STATUS_OK)
        status = body(&stage, context);
    if (status != STATUS_OK && status != STATUS_PEER_LOST)
        job_log_failure(&stage.job);
    /* After a failure the others must learn of it at once, so nothing lingers or says goodbye. */
    if (status != STATUS_OK)
        _exit(error_finish(status));

    bus_close(&stage.server);
    bus_close(&stage.tracer);
    zmq_ctx_term(stage.context);
    arena_leave(&stage.arena);
    job_close(&stage.job);
    free(stage.sockets);
    return STATUS_OK;
}

int stage_main(const char *name, const char *summary, int argc, char **argv,
               int (*body)(struct stage *stage, void *context))
{
    AUTO_FREE char *program = text_printf("lazylora-%s", name);
    struct job job;
    const int status = job_open_from_arguments(program, summary, argc, argv, &job);
    return error_finish(status == STATUS_OK ? stage_run(name, &job, body, NULL) : status);
}

int stage_connect(const struct stage *stage, const char *peer, struct bus *bus)
{
    AUTO_FREE char *path = text_printf("%s/%s", stage->sockets, peer);
    return bus_connect(bus, stage->context, path, stage->name, peer);
}

int stage_notify(struct stage *stage, Lazylora__NoticeKind kind, char *text)
{
    AUTO_FREE char *owned = text;
    Lazylora__Notice notice = LAZYLORA__NOTICE__INIT;
    notice.kind = kind;
    notice.text = owned;
    return bus_send(&stage->tracer, EVENT(NOTICE, .notice = &notice));
}
