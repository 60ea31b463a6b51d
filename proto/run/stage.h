/* What each of the five programs does as it starts and ends. */
#pragma once

#include "proto/run/job.h"
#include "proto/util/alloc.h"
#include "proto/wire/arena.h"
#include "proto/wire/bus.h"

/* How a stage's failure begins if the job need only wait for its device. */
#define DEVICE_IS_AWAY "the GPU is away"

struct stage {
    const char *name;
    struct job job;
    char *sockets;      /* a private folder with a socket named after each stage */
    void *context;      /* ZeroMQ's */
    struct arena arena; /* received, but not mapped */
    int all_left;       /* prefetch only: see arena_host() */
    struct bus server;  /* of every stage but compute */
    struct bus tracer;  /* of every stage but the tracer */
};

/* Takes over `job`, joins the other stages, runs `body` and says goodbye if it succeeds.
   A failure ends the process, with its message. */
int stage_run(const char *name, struct job *job, int (*body)(struct stage *stage, void *context),
              void *context);

/* The whole main() of a stage whose command line is only the job's folder. */
int stage_main(const char *name, const char *summary, int argc, char **argv,
               int (*body)(struct stage *stage, void *context));

/* Has the launcher stop every stage, as a SIGTERM from outside would. */
_Noreturn void stage_stop_job(void);

/* The caller closes the bus before `body` returns. */
int stage_connect(const struct stage *stage, const char *peer, struct bus *bus);

/* The sockets' folder of a live job, which the file FOLDER/sockets names. The caller frees. */
int stage_sockets_of(const char *folder, char **sockets);

/* An event to send, as in EVENT(NOTICE, .notice = &notice). */
#define EVENT(name, ...)                                                                       \
    MESSAGE(EVENT,                                                                             \
            .event = &(Lazylora__Event){PROTOBUF_C_MESSAGE_INIT(&lazylora__event__descriptor), \
                                        .body_case = LAZYLORA__EVENT__BODY_##name, __VA_ARGS__})

/* Tells the user through the tracer, as in NOTIFY(stage, WARNING, "%s is slow", path). */
#define NOTIFY(stage, kind, ...) \
    stage_notify(stage, LAZYLORA__NOTICE_KIND__NOTICE_##kind, text_printf(__VA_ARGS__))
/* Takes over `text`. */
int stage_notify(struct stage *stage, Lazylora__NoticeKind kind, char *text);
