/* The experts that one group uses far more than the others do. */
#pragma once

#include "tracer/routing/analysis/profile.h"

/* Adds a row to the study for each of the `top` such experts of each of several groups. */
int find_particular_experts(const struct trace_profile *profiles, size_t count, size_t top,
                            json_t *study);
