/* Checks a row-wise or attention kernel, forward and backward, against its plain definition. */
#pragma once

#include "compute/kernels/kernels.h"

#include <stdint.h>

/* Starts the next set of kernels that runs here, the portable first; after the last, stops them.
   for (size_t variant = 0; variant_next(&variant, threads);) */
bool variant_next(size_t *variant, size_t threads);
const char *variant_name(size_t variant);

/* Uniform in centre ± spread. */
void fill_uniform(float *values, size_t count, double centre, double spread, uint64_t *seed);
/* Exactly `count` floats, all NaN, at an address that no vector is aligned to. */
float *poisoned_new(size_t count);
void poisoned_free(float *values);

enum { OPERAND_LIMIT = 6 };

struct operand {
    const char *name;
    size_t count, width;
    double centre, spread;
};

struct operation {
    struct operand y, inputs[OPERAND_LIMIT]; /* unused inputs have no name */
    const void *settings;
    /* In double precision, over rows without gaps. */
    void (*define)(double *y, double *const *inputs, const struct operation *operation);
    void (*forward)(struct rows y, const struct rows *inputs, const void *settings);
    /* Takes the gradient of y in y, and leaves each input's in its place. */
    void (*backward)(struct rows y, const struct rows *inputs, const void *settings);
    bool backward_gives_y;
};

/* Random values in unaligned rows, with gaps between them that must stay untouched. */
struct operands {
    struct rows y, inputs[OPERAND_LIMIT];
};

/* The same values every time. */
struct operands operands_new(const struct operation *operation);
void operands_free(struct operands *operands);
bool rows_identical(struct rows a, struct rows b);

/* With every set of kernels: y against the definition, gradients against its central differences,
   both against the portable kernels, and 2 and 3 threads against 1, bit for bit. */
void operation_check(const struct operation *operation);
/* With every set of kernels: y and all gradients are finite. */
void operation_check_finite(const struct operation *operation);
/* With every set of kernels: a NaN at the start of any input shows in y. */
void operation_check_nan(const struct operation *operation);

double sigmoid(double x);
