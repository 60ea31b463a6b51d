/* Tiles for any processor, in four-float vectors that the compiler maps to what it has. */
typedef float lanes __attribute__((vector_size(16), may_alias));

enum { WHOLE_ROWS = 1, HALF_ROWS = 2 };

static inline lanes lanes_splat(float value)
{
    return (lanes){value, value, value, value};
}

static inline lanes lanes_step(lanes sum, lanes x, lanes weights)
{
    return sum + x * weights;
}

#include "compute/kernels/tile_loop.h"

const struct product_kernels PRODUCT_PORTABLE = {
    .whole = {WHOLE_ROWS, tile_whole},
    .half = {HALF_ROWS, tile_half},
    .spin = tile_spin,
};
