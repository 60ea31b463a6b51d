/* Turns sweeps into traces: one for each group of a trace job, or for each step of a run. */
#pragma once

#include "tracer/routing/recording/sources.h"
#include "tracer/routing/recording/spool.h"

struct recorder {
    const struct job *job;
    const uint64_t *peak_memory_bytes;
    struct routing_spool spool;
    struct sources sources;
    char *processor;
    const Lazylora__Sweep *sweep; /* until its traces are written */
    size_t *places;               /* of its sequences, in the spool */
    size_t layer, layer_tokens;   /* how much of which layer has come */
};

bool job_is_recorded(const struct job *job);

/* *peak_memory_bytes is read as each trace is written. */
int recorder_open(struct recorder *recorder, const struct job *job,
                  const uint64_t *peak_memory_bytes);
/* A Sweep event must stay alive until the next has been taken. */
int recorder_take(struct recorder *recorder, const event_t *event);
/* A trace job that goes on after a power cut will not send again what it has sent so far. */
int recorder_sync(struct recorder *recorder);
void recorder_close(struct recorder *recorder, bool finished);
