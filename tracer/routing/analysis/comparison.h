/* Statistics of two or more traces of one model. Each adds its tables to `study`. */
#pragma once

#include "tracer/routing/analysis/profile.h"

void compare_overlaps(const struct trace_profile *profiles, size_t count, json_t *study);
/* The original's table. */
void compare_two(const struct trace_profile *a, const struct trace_profile *b, json_t *study);
/* For each trace that has the tokens of another, against the one whose model came first. */
int compare_shifts(const struct trace_profile *profiles, size_t count, bool paired, json_t *study);
void compare_hot_sets(const struct trace_profile *profiles, size_t count, json_t *study);
