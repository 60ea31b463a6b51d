/* The PUB socket, SOCKETS/events. It drops what a slow tap cannot take, and never waits. */
#pragma once

#include "tracer/events/event.h"

#define EVENTS_SOCKET "events"
#define TALLY_FILE "tally"

enum { KIND_LIMIT = 32 };

/* SOCKETS/tally: how many events each topic has had. A tap that keeps the file open can count even
   the last events that it missed. The tracer holds a lock on it for as long as it lives. */
struct tally {
    uint64_t counts[KIND_LIMIT][LAYER_LIMIT + 1];
};

struct publisher {
    void *socket;
    int tally_fd;
    struct tally *tally;
    uint64_t published;
};

int publisher_open(struct publisher *publisher, void *context, const char *sockets,
                   const struct job *job);
/* Sets the event's numbers and time, and sends it. */
int publisher_send(struct publisher *publisher, event_t *event);
void publisher_close(struct publisher *publisher);

/* Tests the lock without taking it. */
bool tally_is_held(int fd);
