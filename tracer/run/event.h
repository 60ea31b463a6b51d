/* Events (proto/events.proto): their checks, their topics and their JSON. */
#pragma once

#include "events.pb-c.h"
#include "proto/run/job.h"

typedef Lazylora__Event event_t;

/* The case of an event's body, as in `case KIND(ROUTING):`. */
#define KIND(name) LAZYLORA__EVENT__BODY_##name

/* Whether every field is in range, given the job and its current sweep (NULL before the first). */
bool event_is_valid(const event_t *event, const struct job *job, const Lazylora__Sweep *sweep);

/* The name of the body's field, such as "routing"; NULL for a kind that this version lacks. */
const char *event_kind_name(size_t kind);
bool event_kind_has_layer(size_t kind);
size_t event_layer(const event_t *event); /* 0 for the kinds that have none */

/* "step/", or for a kind that has a layer "routing/3/". */
struct topic {
    char text[32];
};
struct topic topic_of(size_t kind, size_t layer);

const char *phase_name(Lazylora__Phase phase);
const char *notice_kind_name(Lazylora__NoticeKind kind);

/* The shortest end of that --eval-data file's path that tells it from the others. */
const char *held_out_file_name(const struct job *job, size_t index);

/* A line for people. The caller frees. */
char *revision_describe(const Lazylora__Revision *revision, const struct job *job);

/* A message's fields under their own names. The caller releases it. */
json_t *fields_to_json(const ProtobufCMessage *message);
/* Its kind, sequence and time, and then its body's fields. */
json_t *event_to_json(const event_t *event);
