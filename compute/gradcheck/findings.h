/* The table of a gradient check, on standard output and in --out as it grows. */
#pragma once

#include "compute/gradcheck/difference.h"
#include "proto/progress.h"

#include <jansson.h>
#include <stdio.h>

struct findings {
    const json_t *settings;
    FILE *file; /* may be NULL */
    struct progress progress;
    size_t count, failed, flipped;
    double worst;
};

int findings_open(struct findings *self, const json_t *settings);
/* `layer` is negative for the model as a whole. */
int findings_add(struct findings *self, int layer, const char *variable,
                 const struct comparison *comparison);
/* Adds the summary if `status` is 0, and returns the outcome of writing. */
int findings_close(struct findings *self, int status);
