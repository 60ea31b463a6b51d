/* OpenBLAS as a yardstick. It is looked for at run time, and nothing else needs it. */
#pragma once

#include "compute/kernels/product.h"

/* The name of the kernels that it chose, or NULL if it is not installed. */
const char *openblas_load(size_t threads);

/* As product(), for an F32 weight. */
void openblas_product(struct rows y, struct rows x, const struct matrix *weight, bool transposed);
