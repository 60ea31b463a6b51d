#include "prefetch/pool.h"

#include "proto/base.h"

#include <math.h>

static const double DENSE_WORTH = 4, UPCOMING_WORTH = 64;

void pool_open(struct pool *pool, size_t first, size_t end, size_t units)
{
    *pool = (struct pool){.first = first,
                          .end = end,
                          .slots = allocate(units, sizeof(struct slot)),
                          .placed = allocate(units, sizeof(uint32_t)),
                          .clock = 1};
}

void pool_close(struct pool *pool)
{
    free(pool->slots);
    free(pool->placed);
}

static struct slot *slot_at(const struct pool *pool, size_t index)
{
    return &pool->slots[pool->placed[index]];
}

/* Sweeps are cyclic, so what was used last is needed again latest, and is the cheapest to lose. */
static double loss_if_evicted(const struct pool *pool, const struct slot *slot)
{
    if (slot->pins || slot->loading)
        return INFINITY;
    const double worth = slot->upcoming ? UPCOMING_WORTH : slot->dense ? DENSE_WORTH : 1;
    return (double)slot->bytes * worth * (2 - (double)slot->released / (double)pool->clock);
}

/* The room that evicting placed[first] up to placed[end] would leave. */
struct window {
    size_t first, end;
    size_t low, high;
    double loss;
};

static struct window window_from(const struct pool *pool, size_t first, size_t bytes)
{
    const struct slot *before = first ? slot_at(pool, first - 1) : NULL;
    struct window window = {.first = first,
                            .low = before ? before->offset + before->bytes : pool->first};
    for (window.end = first; isfinite(window.loss); window.end++) {
        const bool at_top = window.end == pool->placed_count;
        window.high = at_top ? pool->end : slot_at(pool, window.end)->offset;
        if (window.high - window.low >= bytes)
            break;
        window.loss += at_top ? INFINITY : loss_if_evicted(pool, slot_at(pool, window.end));
    }
    return window;
}

/* Replaces placed[first] up to placed[end] by `vacancies` entries, for the caller to fill. */
static void evict(struct pool *pool, size_t first, size_t end, size_t vacancies)
{
    for (size_t index = first; index < end; index++) {
        slot_at(pool, index)->placed = false;
        if (pool->on_eviction)
            pool->on_eviction(pool->context, pool->placed[index]);
    }
    memmove(pool->placed + first + vacancies, pool->placed + end,
            (pool->placed_count - end) * sizeof *pool->placed);
    pool->placed_count = pool->placed_count - (end - first) + vacancies;
}

bool pool_place(struct pool *pool, uint32_t unit)
{
    /* Dense units grow from the bottom and experts from the top, which keeps large gaps whole. */
    struct slot *slot = &pool->slots[unit];
    struct window best = {.loss = INFINITY};
    for (size_t i = 0; i <= pool->placed_count && best.loss > 0; i++) {
        const struct window window =
            window_from(pool, slot->dense ? i : pool->placed_count - i, slot->bytes);
        if (window.loss < best.loss)
            best = window;
    }
    if (!isfinite(best.loss))
        return false;
    evict(pool, best.first, best.end, 1);
    pool->placed[best.first] = unit;
    slot->offset = slot->dense ? best.low : best.high - slot->bytes;
    slot->placed = true;
    return true;
}

void pool_unpin(struct pool *pool, uint32_t unit)
{
    pool->slots[unit].pins--;
    pool->slots[unit].released = ++pool->clock;
}

void pool_forget(struct pool *pool, uint32_t unit)
{
    const struct slot *slot = &pool->slots[unit];
    for (size_t index = 0; slot->placed && !slot->pins && !slot->loading; index++)
        if (pool->placed[index] == unit)
            evict(pool, index, index + 1, 0);
}
