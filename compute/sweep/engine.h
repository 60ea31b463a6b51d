/* Everything that a sweep works with. A job fills in the batch and calls sweep_run(). */
#pragma once

#include "compute/model/batch.h"
#include "compute/model/pieces.h"
#include "compute/model/precision.h"
#include "compute/peers/exchange.h"
#include "compute/peers/supply.h"
#include "compute/store/cache.h"
#include "compute/store/references.h"
#include "compute/store/scratch.h"
#include "compute/sweep/resume_point.h"

enum { USED_BY_ANY = 1, USED_BY_TRAINED = 2 };

/* Running totals, as they stood when the last layer ended. */
struct meter {
    double clock, wait_seconds, disk_seconds;
    uint64_t bytes_read, retries, scratch_bytes;
};

struct engine {
    struct stage *stage;
    const struct job *job;
    struct shape shape;
    struct job_layout layout;
    const struct backend *backend;
    struct precision precision;
    unsigned rounding; /* its part for the pass at hand */

    struct bus reader;
    struct supply supply;
    struct exchange exchange;
    struct scratch scratch;
    struct scratch recall; /* attention's own: see pasts.h */
    struct scratch outcomes;
    struct cache cache;
    struct references references;
    struct workspace workspace;

    struct batch batch;
    struct pieces pieces; /* of the batch: the rows of all activations */
    size_t position;      /* that is being run */
    struct resume_point resume_point;
    struct meter meter;
    size_t lowest_layer;  /* where the backward stops */
    bool input_gradients; /* go on to the gradient of that layer's input and bank */
    bool another_follows; /* the next sweep's first weights are worth reading ahead */
    bool replays; /* layers run again: the embeddings are in scratch, and nothing is read ahead */
    bool fills_cache; /* a sweep ends with the last frozen layer */
    bool resumable;
    bool syncs; /* a layer of this step was slow, so no later one may put it at risk */
    bool on_trial[VIEW_LIMIT]; /* its rows may give no number, and the sweep goes on */
    struct rows logits;        /* generation: the head fills a row for each sequence's last token */

    const bool *absent_experts; /* as in struct block_context */

    /* Of the layer at hand, for each token. */
    struct rows routes;
    float *norms;
    /* By layer and expert: USED_BY_* in the latest sweep that came there. */
    uint8_t *usage;
    size_t routed_layers, remembered_layers; /* how far that holds for this sweep, and for any */

    /* Called when a layer's forward is in scratch, `routes` and `norms`. May be NULL. */
    int (*after_forward)(void *context, size_t layer);
    /* Called when the losses are known, before the resume point moves. May be NULL. */
    int (*after_head)(void *context);
    /* May change the routes of the tokens from `first`, given every expert's score. May be NULL. */
    void (*after_routing)(void *context, size_t layer, size_t first, struct rows routes,
                          struct rows scores);
    void *context;
};

/* A compute stage's whole life: opens an engine, runs `job`, and tells the other stages that it is
   done. */
int engine_serve(struct stage *stage, int (*job)(struct engine *engine));

/* The adapter that a job without variants applies. */
static inline int sole_adapter(const struct engine *engine)
{
    return engine->job->adapter_count ? 0 : NO_ADAPTER;
}

static inline bool engine_must_be_finite(const struct engine *engine, size_t token)
{
    const adapter_id adapter = engine->pieces.adapters[token];
    return adapter == NO_ADAPTER || !engine->on_trial[adapter];
}

static inline bool engine_is_past_head(const struct engine *engine)
{
    return engine->position > engine->shape.layers;
}

/* Those that the position at hand computes. */
static inline size_t engine_tokens(const struct engine *engine)
{
    return engine_is_past_head(engine) ? engine->pieces.trained_tokens : engine->pieces.tokens;
}

/* For each token, whether the layer's feed-forward half matters to a label. NULL if all do. */
static inline const bool *engine_feeds(const struct engine *engine, size_t layer)
{
    return layer + 1 == engine->shape.layers ? engine->pieces.reaches_head : NULL;
}

/* Whether a piece may go on from another. */
static inline bool layout_has_pasts(const struct job_layout *layout)
{
    return layout->shares || layout->state_sequences || layout->longest > layout->attention_tokens;
}

/* The most that one pass of the experts serves. */
static inline size_t layout_round_tokens(const struct job_layout *layout)
{
    return layout->expert_tokens ? layout->expert_tokens : layout->sweep_tokens;
}

/* Of a backward through `depth` layers, those whose forward is redone. */
static inline size_t layout_redone_layers(const struct job_layout *layout, size_t depth)
{
    return layout->kept_layers && layout->kept_layers < depth ? depth - layout->kept_layers : 0;
}

struct cutting layout_cutting(const struct job_layout *layout, const struct shape *shape,
                              bool is_traced);
/* Once the batch is filled. */
void engine_cut_batch(struct engine *engine);

/* Refuses one that the planner cannot have made. */
int layout_check(const struct job_layout *layout);

/* The layer's block, for activations that begin with the token `first`. */
struct block_context engine_block(const struct engine *engine, size_t layer,
                                  const struct held_unit *holding, struct rows narrow,
                                  size_t first);

/* Consecutive tokens, all trained or none. */
struct chunk {
    size_t first, count;
};

static inline struct rows in_chunk(struct rows rows, struct chunk chunk)
{
    return rows_range(rows, chunk.first, chunk.count);
}

/* Start from a zeroed chunk. Chunks are as even as `most` allows, and end at `end`. */
bool engine_next_chunk(const struct engine *engine, size_t end, size_t most, struct chunk *chunk);
/* The same for the parts of a chunk that engine_feeds(), counted from the chunk's start. */
bool engine_next_fed(const struct engine *engine, size_t layer, struct chunk chunk,
                     struct chunk *part);
