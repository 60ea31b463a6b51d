/* The two tables that are too long to hold, printed a layer at a time. */
#pragma once

#include "tracer/routing/analysis/print.h"
#include "tracer/routing/analysis/study.h"

/* `layers` has a flag for each. The table of tokens has no Markdown, and takes CSV in its place. */
int list_tokens(const struct study *study, const bool *layers, enum table_style style);
int list_expert_tokens(const struct study *study, const bool *layers, size_t top,
                       enum table_style style);
