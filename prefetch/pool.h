/* The arena's room for weights. Each unit gets one run of pages. A unit that nobody needs stays
   until its room is wanted, so a model that fits is read once. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct slot {
    size_t offset, bytes;
    bool placed;
    bool loading;      /* a read can still land in it */
    bool dense;        /* every sweep needs it, unlike an expert */
    uint32_t pins;     /* places in the plan that have been promised it */
    uint32_t upcoming; /* places in the plan that have not */
    uint64_t released; /* when it was last let go, by the pool's clock */
};

struct pool {
    size_t first, end;  /* its bytes in the arena */
    struct slot *slots; /* by unit */
    uint32_t *placed;   /* units, by address */
    size_t placed_count;
    uint64_t clock;
    void (*on_eviction)(void *context, uint32_t unit); /* may be NULL */
    void *context;
};

void pool_open(struct pool *pool, size_t first, size_t end, size_t units);
void pool_close(struct pool *pool);

/* Finds room for the unit, evicting what is cheapest to lose. False if pins leave none. */
bool pool_place(struct pool *pool, uint32_t unit);
void pool_unpin(struct pool *pool, uint32_t unit);
/* Evicts the unit, unless it is pinned or loading. */
void pool_forget(struct pool *pool, uint32_t unit);
