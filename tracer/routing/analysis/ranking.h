/* The best few of many. Of equal scores, the one that was offered first stays ahead. */
#pragma once

#include <stddef.h>

struct ranked {
    double score; /* above 0; a zeroed entry is an empty place */
    size_t item, detail;
};

static inline void ranking_offer(struct ranked *best, size_t places, struct ranked offered)
{
    size_t at = places;
    for (; at > 0 && offered.score > best[at - 1].score; at--)
        if (at < places)
            best[at] = best[at - 1];
    if (at < places)
        best[at] = offered;
}
