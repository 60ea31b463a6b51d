/* The rules among the flags of the jobs that measure or try a model. */
#pragma once

#include <jansson.h>

/* Adds "names" (each file as it was typed) and "adapter_run" to the settings. With --protocol,
   they take its files and settings, and *protocol becomes its record. */
int settle_eval(int argc, char **argv, json_t *settings, json_t **protocol);
int settle_generate(const json_t *settings);
/* --layers becomes "checked_layers", ascending, and leaves the adapter alone. */
int settle_gradcheck(json_t *settings);

/* For train: the protocol's record, if any. A run keeps the one that it began with. */
int settle_protocol(const json_t *typed, const json_t *previous, json_t **protocol);
