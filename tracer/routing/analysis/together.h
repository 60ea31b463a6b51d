/* Experts that tokens choose together. */
#pragma once

#include "tracer/routing/format/trace.h"

/* Adds a row to the section for each of the `top` most correlated pairs. `counts` has each expert's
   requests. */
void add_pairs_together(const struct routing_record *record, const uint32_t *counts, size_t experts,
                        size_t top, json_t *section);
