#pragma once

#include <jansson.h>

/* Writes the bundle of `run`, with the flags of lazylora evidence. It appears whole or not at
   all. *names gets a key for each of its files. */
int bundle_write(const char *run, const json_t *flags, json_t **names);
