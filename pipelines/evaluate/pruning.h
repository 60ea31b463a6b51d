/* eval --without-experts, before and after its sweeps. */
#pragma once

#include "proto/run/job.h"

/* Puts the sets of any file in the file's place among the settings. */
int pruning_settle(struct settings *settings);
/* Refuses sets that do not fit the surveyed model, or the data. */
int pruning_admit(const struct job *job);

/* Adds "without_experts" to a file's line, from the last of its contenders. */
void pruning_describe(const struct job *job, const json_t *contenders, json_t *line);
void pruning_print(const json_t *line);
