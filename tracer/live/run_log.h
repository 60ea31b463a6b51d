/* Writes a training run's metrics, held-out losses and logs. */
#pragma once

#include "tracer/live/board.h"
#include "tracer/run/event.h"
#include "tracer/run/journal.h"

struct run_log {
    const struct job *job;
    bool started;
    struct journal metrics[ADAPTER_LIMIT], evaluations, gradients, timeline, notices;
    struct board boards[ADAPTER_LIMIT];
    size_t next_step[ADAPTER_LIMIT], next_evaluation[ADAPTER_LIMIT];
};

int run_log_open(struct run_log *log, const struct job *job);
int run_log_take(struct run_log *log, const event_t *event, uint64_t peak_memory_bytes);
/* Makes metrics and held-out losses durable. */
int run_log_sync(struct run_log *log);
/* And all else, since no later start mends the logs of a finished run. */
int run_log_finish(struct run_log *log);
void run_log_close(struct run_log *log);
