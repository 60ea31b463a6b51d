/* Operator fixtures recorded by another engine, and the measure that they are compared by. */
#pragma once

#include "compute/kernels/kernels.h"

#include <jansson.h>

struct fixture {
    json_t *root;
    float **tensors; /* those handed out so far */
    size_t tensor_count;
};

/* Skips the test, saying so, when the fixtures are not on this machine. */
struct fixture fixture_open(const char *name);
void fixture_close(struct fixture *fixture);

float fixture_number(const struct fixture *fixture, const char *key);
/* A copy of a {shape, data} tensor that lasts until the fixture is closed. The last axis is the
   width, and the others together count the rows. */
struct rows fixture_tensor(struct fixture *fixture, const char *key);
/* Asserts that `actual` is within 1e-5 of the tensor, value for value in reading order. */
void fixture_expect(struct fixture *fixture, const char *key, struct rows actual);

/* |actual - expected| / |expected|, or the plain distance from an `expected` of zeros. */
double relative_l2(struct rows actual, struct rows expected);
