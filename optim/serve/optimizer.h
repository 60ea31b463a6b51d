/* A job's adapters from step to step. All of their state is in files: between two calls the process
   may be killed and a new optimizer opened. */
#pragma once

#include "optim/serve/adapter_state.h"

/* Hears of trouble that the run recovers from. */
struct warning_sink {
    int (*warn)(void *context, const char *text);
    void *context;
};

struct optimizer {
    const struct job *job;
    const struct update_rule *rule;
    struct warning_sink warnings;
    struct adapter_state *states; /* [job->adapter_count] */
    size_t steps_done;
    bool measured;    /* the next step's gradients are complete, and their norms known */
    bool must_revise; /* the last step's update has been judged, and does not stand */
};

/* Goes on from the newest sound checkpoint. It must be closed even after a failure. */
int optimizer_open(struct optimizer *optimizer, const struct job *job,
                   const struct update_rule *rule, struct warning_sink warnings);
/* Among several ranks, goes on from the newest checkpoint that any of them has. */
int optimizer_join_ranks(struct optimizer *optimizer);
void optimizer_close(struct optimizer *optimizer);

/* These four concern step steps_done + 1. */
int optimizer_store_gradient(struct optimizer *optimizer, size_t adapter, size_t layer, size_t part,
                             const float *values);
int optimizer_sync_gradients(struct optimizer *optimizer);
/* Adds the other ranks' gradients, and sets `measured`, unless one of its own is lost.
   layer_norms is [adapters, layers]. */
int optimizer_measure(struct optimizer *optimizer, bool without_rows, double *layer_norms);
int optimizer_apply(struct optimizer *optimizer);

/* These three concern the update of step steps_done, under a measured rule. While any adapter's
   length is searched for, the others' checks wait. */
size_t optimizer_trials(const struct optimizer *optimizer, size_t adapter);
/* Sets each adapter's ruling, and `must_revise`. results is [adapters, SEARCH_TRIALS]. */
int optimizer_judge(struct optimizer *optimizer, const struct trial_loss *results);
int optimizer_revise(struct optimizer *optimizer);
