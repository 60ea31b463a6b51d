/* The page's data about traces, in a size that no corpus makes grow. */
#pragma once

#include "tracer/routing/analysis/profile.h"

/* Adds "study" and "tables" to the page's data. */
int report_add_study(const json_t *folders, const struct analysis_options *options, json_t *data);
/* Adds to that study the losses in what `lazylora eval --without-experts` printed. */
int report_add_losses(const char *path, json_t *data);
