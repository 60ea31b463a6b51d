/* Seeded products, and the checks that every set of product kernels must pass. */
#pragma once

#include "compute/kernels/product_kernels.h"

/* Against sums in double precision and the portable kernels, and 2 and 3 threads against 1. */
void check_random_products(const struct product_kernels *kernels);
/* Sizes that take several blocks in each direction. */
void check_large_products(const struct product_kernels *kernels);
/* A row's result is the same alone as among others. */
void check_rows_are_independent(const struct product_kernels *kernels);
/* Every MXFP4 code under every scale. */
void check_every_scale(const struct product_kernels *kernels);
/* Bytes of the released checkpoint; skips the test if they are absent. */
void check_released_weights(const struct product_kernels *kernels);

/* Values in [-1, 1), off every vector's alignment, and with nothing allocated after the last.
   Release with rows_free(). */
struct rows random_rows(size_t count, size_t width, size_t gap, uint64_t *seed);
void rows_free(struct rows rows);
