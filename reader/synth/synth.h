/* A checkpoint of random weights in Kimi K3's layout. */
#pragma once

#include <jansson.h>

/* `flags` are parsed SYNTH_FLAGS. *result becomes an object with out, layers, shards, bytes (of
   all tensors) and bytes_written. */
int synth_write(const json_t *flags, json_t **result);
