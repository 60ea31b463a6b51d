/* The quick check before every job. */
#pragma once

#include "proto/run/sections.h"

/* Describes what --model and --trunk name, or refuses with every problem at once. */
/* For a job that `only_plans`, a folder with no shards at all needs only its config.json. */
int checkpoint_survey(const struct settings *settings, bool only_plans, struct job_model *model,
                      struct shape *shape);
