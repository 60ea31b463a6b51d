/* The data that the page draws. */
#pragma once

#include "tracer/analysis/profile.h"

bool folder_is_run(const char *folder);

/* `folders` are runs, traces and folders of traces. The caller releases *data even after a
   failure. */
int report_gather(const json_t *folders, const struct analysis_options *options, json_t **data);
