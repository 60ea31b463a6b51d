/* Routing in a file, at fixed places: a layer that is sent again replaces itself, and a sweep that
   resumes finds its earlier layers. A run's spool holds one sweep. A trace job's holds them all,
   with each token at its place in the dataset, since a trace may span any of them. */
#pragma once

#include "tracer/routing/format/trace.h"
#include "tracer/run/event.h"

/* Written after its layer's routing. The head counts as one more layer. */
struct spool_seal {
    uint32_t format, step;
    uint64_t tokens;
    double seconds;
    uint64_t bytes_read;
};

struct routing_spool {
    const struct shape *shape;
    char *path;
    int fd;
    bool holds_job;
    size_t capacity;            /* in tokens */
    size_t step, first, tokens; /* of the sweep at hand */
};

/* `job_tokens` is 0 for a run. */
int spool_open(struct routing_spool *spool, const char *folder, const struct shape *shape,
               size_t job_tokens);
void spool_close(struct routing_spool *spool, bool remove);
/* What it takes of the disk, without the seals. */
uint64_t spool_bytes(const struct routing_spool *spool);

/* `first` is the place of the sweep's first token. */
int spool_begin(struct routing_spool *spool, const Lazylora__Sweep *sweep, size_t first);
int spool_write(const struct routing_spool *spool, const Lazylora__Routing *routing);
int spool_write_losses(const struct routing_spool *spool, size_t place,
                       const Lazylora__SequenceLoss *loss);
int spool_seal(const struct routing_spool *spool, const Lazylora__LayerDone *done);
int spool_sync(const struct routing_spool *spool);

/* The seal's format is 0 if that layer of that sweep has not been sealed. */
int spool_read_seal(const struct routing_spool *spool, size_t step, size_t layer,
                    struct spool_seal *seal);
/* Fills a record, whose layer and sizes are set, and its tokens' norms. */
int spool_read(const struct routing_spool *spool, size_t place, struct routing_record *record,
               float *norms);
/* Of one sequence of a trace job: zeros if it has no label. */
int spool_read_losses(const struct routing_spool *spool, size_t place, size_t tokens, float *losses,
                      float *top1);
