/* What the planner, compute and optim agree on about a run whose step sizes are measured.

   Every update of such a run is on trial until a few rows that it was not made from, the probe,
   have gone through the model under several lengths of it. Each length is a *trial*. */
#pragma once

#include "proto/run/job.h"

#define OPTIMIZER_ADAMW "adamw"
#define OPTIMIZER_ORTHOGONAL "orthogonal"

enum {
    TRIAL_WHOLE,                    /* the adapter as it is */
    TRIAL_UNDONE,                   /* as it was before the update */
    CHECK_TRIALS,                   /* these two ride in the next step's forward */
    SEARCH_TRIALS = 8,              /* all of them take a sweep of their own */
    TRIAL_REFERENCE = SEARCH_TRIALS /* no trial, but served like one: the adapter at step 0 */
};

/* A job's adapters, and after them each trial of each. */
enum { VIEW_LIMIT = ADAPTER_LIMIT * (TRIAL_REFERENCE + 1) };

/* In a checkpoint, beside each value. */
enum { ADAMW_STATE_FLOATS = 2, MEASURED_STATE_FLOATS = 3 };

/* An update takes time with the square of the rank. */
enum { ORTHOGONAL_RANK_LIMIT = 256 };

static inline bool layout_measures_steps(const struct job_layout *layout)
{
    return layout->probe_tokens > 0;
}

static inline const char *layout_optimizer(const struct job_layout *layout)
{
    return layout_measures_steps(layout) ? OPTIMIZER_ORTHOGONAL : OPTIMIZER_ADAMW;
}
