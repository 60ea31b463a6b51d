/* How far groups lie from each other, beside how far the halves of each lie apart. */
#pragma once

#include "tracer/routing/analysis/profile.h"

/* Beyond this, a group is compared only with its halves and with the rest. */
enum { PAIRED_GROUP_LIMIT = 32 };

/* Adds the tables of groups and of divergences, over the layers that all the groups have. */
int compare_divergences(const struct trace_profile *profiles, size_t count, json_t *study);
