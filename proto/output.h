/* Results, on standard output. */
#pragma once

#include <jansson.h>
#include <stddef.h>

/* Fails if anything printed so far was lost. */
int output_flush(void);
/* One line, at once. `style` has the flags of json_dumpf(). */
int output_json(const json_t *value, size_t style);
