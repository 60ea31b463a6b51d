#include "tracer/live/server.h"

#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "tracer/live/announcer.h"
#include "tracer/live/publisher.h"
#include "tracer/live/run_log.h"
#include "tracer/routing/recording/existing_traces.h"
#include "tracer/routing/recording/recorder.h"

#include <signal.h>
#include <unistd.h>
#include <zmq.h>

static const double SAMPLE_SECONDS = 0.2, HEARTBEAT_SECONDS = 5, STATUS_SECONDS = 0.5;

struct tracer {
    struct bus *server;
    const struct job *job;
    message_t *sweep_message; /* kept while its sweep lasts */
    struct publisher publisher;
    struct run_log log;
    struct recorder recorder;
    struct memory_gauge memory;
    struct position position;
    struct announcer announcer;
    double sampled, saved; /* clock readings */
    bool moved;            /* since the status was saved */
    bool has_trained;      /* since the stages started */
};

static bool keeps_logs(const struct job *job)
{
    return job_trains(job) || job_fills_cache(job) || job->keeps_work;
}

static void save_status(struct tracer *tracer)
{
    position_save(&tracer->position, &tracer->memory);
    tracer->saved = clock_now();
    tracer->moved = false;
}

static void do_chores(struct tracer *tracer)
{
    const double now = clock_now();
    if (now - tracer->sampled < SAMPLE_SECONDS)
        return;
    tracer->sampled = now;
    memory_sample(&tracer->memory);
    notifier_reap(&tracer->announcer.notifier);
    if (now - tracer->saved >= (tracer->moved ? STATUS_SECONDS : HEARTBEAT_SECONDS))
        save_status(tracer);
}

/* A step that goes on from a finished layer is the same try, and keeps what it has recorded. */
static int drop_earlier_tries(struct tracer *tracer, const Lazylora__Sweep *sweep)
{
    if (!job_trains(tracer->job) || !sweep->trained_sequences || tracer->has_trained)
        return STATUS_OK;
    tracer->has_trained = true;
    return existing_traces_drop_steps(tracer->job, (size_t)sweep->step + (sweep->resumed ? 1 : 0));
}

static int take_event(struct tracer *tracer, event_t *event)
{
    const Lazylora__Event__BodyCase kind = event->body_case;
    if (kind == KIND(HELLO))
        memory_watch(&tracer->memory, event->hello->pid);
    if (kind == KIND(STEP) || kind == KIND(SWEEP))
        memory_sample(&tracer->memory);
    if (kind == KIND(SWEEP))
        TRY(drop_earlier_tries(tracer, event->sweep));
    if (job_is_recorded(tracer->job))
        TRY(recorder_take(&tracer->recorder, event));
    TRY(publisher_send(&tracer->publisher, event));
    position_take(&tracer->position, event);
    tracer->moved = true;
    if (kind == KIND(STARTED) || kind == KIND(NOTICE))
        save_status(tracer);
    announcer_take(&tracer->announcer, event);
    if (keeps_logs(tracer->job))
        TRY(run_log_take(&tracer->log, event, tracer->memory.peak_bytes));
    return STATUS_OK;
}

static int receive_event(struct tracer *tracer, message_t **message)
{
    event_t *event = (*message)->event;
    const message_t *current = tracer->sweep_message;
    if (!event_is_valid(event, tracer->job, current ? current->event->sweep : NULL)) {
        const char *kind = event_kind_name(event->body_case);
        return FAIL("%s sent a '%s' event that is out of place or out of range",
                    tracer->server->peer, kind ? kind : "?");
    }
    if (event->body_case == KIND(ENDED))
        return STATUS_OK; /* taps hear of the end once every file is complete */
    TRY(take_event(tracer, event));
    if (event->body_case == KIND(SWEEP)) {
        message_t *previous = tracer->sweep_message;
        tracer->sweep_message = *message;
        *message = previous;
    }
    return STATUS_OK;
}

static int flush(struct tracer *tracer)
{
    /* Other jobs flush before they print a result. */
    if (!job_trains(tracer->job))
        progress_clear(&tracer->announcer.progress);
    TRY(recorder_sync(&tracer->recorder));
    return run_log_sync(&tracer->log);
}

static int finish(struct tracer *tracer)
{
    progress_clear(&tracer->announcer.progress);
    TRY(run_log_finish(&tracer->log));
    TRY(take_event(tracer, EVENT(ENDED, .ended = &(Lazylora__Ended)LAZYLORA__ENDED__INIT)->event));
    save_status(tracer);
    return job_trains(tracer->job) ? announcer_summarise(&tracer->announcer) : STATUS_OK;
}

static int serve_one(struct tracer *tracer)
{
    AUTO_MESSAGE message_t *message = NULL;
    TRY(bus_receive(tracer->server, &message));
    if (message->body_case == BODY(EVENT))
        return receive_event(tracer, &message);
    if (message->body_case != BODY(FLUSH) && message->body_case != BODY(FINISH))
        return bus_reject(tracer->server, message);
    TRY(message->body_case == BODY(FLUSH) ? flush(tracer) : finish(tracer));
    return bus_send(tracer->server, SIGNAL(DONE, done));
}

static int serve(struct tracer *tracer, const struct stage *stage)
{
    TRY(publisher_open(&tracer->publisher, stage->context, stage->sockets, tracer->job));
    if (keeps_logs(tracer->job))
        TRY(run_log_open(&tracer->log, tracer->job));
    if (job_is_recorded(tracer->job))
        TRY(recorder_open(&tracer->recorder, tracer->job, &tracer->memory.peak_bytes));
    while (!tracer->position.finished) {
        zmq_pollitem_t item = {.socket = tracer->server->socket, .events = ZMQ_POLLIN};
        if (zmq_poll(&item, 1, (long)(1000 * SAMPLE_SECONDS)) > 0)
            TRY(serve_one(tracer));
        do_chores(tracer);
    }
    return STATUS_OK;
}

int tracer_serve(struct stage *stage, void *context)
{
    (void)context;
    signal(SIGHUP, SIG_IGN);
    struct tracer tracer = {.server = &stage->server,
                            .job = &stage->job,
                            .memory = {.arena_bytes = stage->arena.bytes},
                            .position = position_start(&stage->job),
                            .saved = clock_now()};
    tracer.announcer = announcer_start(&tracer.position);
    memory_watch(&tracer.memory, (uint32_t)getpid());

    const int status = serve(&tracer, stage);
    progress_clear(&tracer.announcer.progress);
    recorder_close(&tracer.recorder, status == STATUS_OK);
    run_log_close(&tracer.log);
    publisher_close(&tracer.publisher);
    json_decref(tracer.position.notice);
    message_free_at(&tracer.sweep_message);
    return status;
}
