/* The table of a gradient check, on standard output as it grows, and in --out once it is whole. */
#pragma once

#include "compute/gradcheck/difference.h"
#include "proto/run/settings.h"
#include "proto/util/files.h"
#include "proto/util/progress.h"

#include <jansson.h>
#include <stdio.h>

struct findings {
    const struct settings *settings;
    FILE *file;               /* may be NULL */
    struct staged_file table; /* behind it, unless --out is a pipe or a device */
    struct progress progress;
    size_t count, failed, flipped;
    double worst;
};

/* Close it even after a failure. */
int findings_open(struct findings *self, const struct settings *settings);
/* Takes over both forms of a line, and prints one. `json` may be NULL. */
int findings_put(struct findings *self, char *text, json_t *json);
/* Puts the file in place if `status` is 0. Returns the outcome. */
int findings_close(struct findings *self, int status);

/* The table of finite differences. `layer` is negative for the model as a whole. */
int findings_begin(struct findings *self);
int findings_add(struct findings *self, int layer, const char *variable,
                 const struct derivatives *comparison);
int findings_summarise(struct findings *self);
