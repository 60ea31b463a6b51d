#include "compute/plan/batch_choice.h"

#include "compute/plan/division.h"
#include "compute/plan/fit.h"
#include "compute/plan/recipe.h"
#include "compute/plan/sweeps.h"
#include "proto/util/alloc.h"

enum {
    SMALLEST_AUTO_BATCH = 1024, /* below it, experts get too few rows to be computed quickly */
    USEFUL_UPDATES = 50,
};

void batch_take_measured_steps(struct plan *plan)
{
    const double before = demand_checkpoint_bytes(&plan->work);
    plan->work.measures_steps = true;
    if (plan->checkpoints_take_scratch)
        plan->scratch_free -= demand_checkpoint_bytes(&plan->work) - before;
}

static int largest_useful_batch(struct plan *plan, size_t *most)
{
    const struct settings *settings = &plan->work.job->settings;
    *most = size_min(plan->data_tokens, LARGEST_AUTO_BATCH);
    plan->batch_reason =
        *most == plan->data_tokens ? "that is all the data" : "that is the largest automatic batch";
    if (!plan->trains || settings->steps)
        return STATUS_OK;
    size_t for_updates = plan->data_tokens * size_max(1, settings->epochs) / USEFUL_UPDATES;
    if (plan->work.measures_steps) {
        for_updates = *most;
        TRY(recipe_even_batch(plan, FEW_UPDATES, &for_updates));
    }
    if (for_updates < *most) {
        *most = for_updates;
        plan->batch_reason = "a larger one would leave too few updates";
    }
    return STATUS_OK;
}

/* Grows the batch until something says stop. */
static size_t automatic_batch(struct plan *plan, size_t most)
{
    const char *reason = plan->batch_reason;
    size_t best = plan->longest;
    double best_rate = 0;
    for (size_t batch = best;; batch = size_min(most, round_up(batch + batch / 8 + 1, 64))) {
        const bool fits_memory =
            fit_layout(plan, batch, 0) &&
            (!plan->layout.expert_tokens || plan->work.job->settings.expert_tokens) &&
            (batch <= SMALLEST_AUTO_BATCH || fit_pool_is_comfortable(plan));
        if (!fits_memory || !fit_scratch(plan)) {
            reason = fits_memory ? "scratch has no room for more" : "memory has no room for more";
            break;
        }
        const struct time_bill time = sweeps_step_time(plan);
        /* Redoing a forward must pay for itself. */
        const double rate = (double)batch * plan->work.computed.filling / time.seconds;
        if (!plan->layout.kept_layers || rate > best_rate) {
            best = batch;
            best_rate = rate;
        }
        const bool has_caught_up =
            plan->trains && batch >= SMALLEST_AUTO_BATCH && time.arithmetic >= time.reading;
        if (has_caught_up)
            reason = "arithmetic has caught up with the disk";
        if (best < batch && (has_caught_up || batch >= most))
            reason = "scratch has no room for more";
        if (has_caught_up)
            break;
        if (batch >= most)
            break;
    }
    plan->batch_reason = reason;
    return best;
}

int batch_choose(struct plan *plan, size_t *batch)
{
    const struct job *job = plan->work.job;
    const bool is_one_batch = job->kind == JOB_DUMP || job->kind == JOB_GRADCHECK;
    *batch = is_one_batch ? plan->data_tokens : job->settings.batch_tokens;
    *batch = job->previous ? job->previous->layout.batch_tokens : *batch;
    size_t most = 0, steps = 0;
    if (!*batch) {
        TRY(largest_useful_batch(plan, &most));
        *batch = automatic_batch(plan, most);
    }
    TRY(division_make(plan, batch, most));
    if (!most || !plan->work.measures_steps || job->settings.steps)
        return STATUS_OK;
    TRY(recipe_most_steps(job, *batch, &steps));
    return recipe_even_batch(plan, steps, batch);
}

void batch_add_riders(struct plan *plan, size_t batch)
{
    const size_t least_pool = size_min(plan->pool_bytes, plan->memory_bill.comfortable_pool);
    for (size_t riding = size_min(plan->held_out_tokens, size_max(batch, SMALLEST_AUTO_BATCH));
         riding >= size_max(1, plan->longest_held_out); riding /= 2) {
        struct plan trial = *plan;
        if (fit_layout(&trial, batch, riding) && fit_scratch(&trial) &&
            trial.pool_bytes >= least_pool &&
            trial.layout.kept_layers == plan->layout.kept_layers &&
            trial.layout.expert_tokens == plan->layout.expert_tokens &&
            trial.layout.chunk_tokens >= size_min(plan->layout.chunk_tokens, EFFICIENT_CHUNK)) {
            *plan = trial;
            return;
        }
    }
}

/* Whether a small step waits for it, so that what costs time is the number of updates. */
static bool disk_is_slow(struct plan plan)
{
    const size_t batch =
        size_max(plan.longest, size_min(SMALLEST_AUTO_BATCH, plan.data_tokens / FEW_UPDATES));
    if (!fit_layout(&plan, batch, 0))
        return false;
    const struct time_bill time = sweeps_step_time(&plan);
    return time.reading > time.arithmetic;
}

int batch_consider_few_updates(struct plan *plan)
{
    bool helps = disk_is_slow(*plan);
    TRY(division_agree("slow disk", &helps));
    plan->recipe_reason = "the disk keeps up with small steps";
    if (!helps)
        return STATUS_OK;
    struct plan few = *plan;
    batch_take_measured_steps(&few);
    size_t batch = 0, steps = 0;
    TRY(batch_choose(&few, &batch));
    TRY(recipe_most_steps(plan->work.job, batch, &steps));
    helps = fit_layout(&few, batch, 0) && fit_scratch(&few) &&
            demand_checkpoint_bytes(&few.work) <= few.run_free;
    TRY(division_agree("room", &helps));
    if (helps && steps <= MOST_FEW_UPDATES)
        batch_take_measured_steps(plan);
    plan->recipe_reason = plan->work.measures_steps ? "every update waits for the disk"
                          : helps                   ? "the data needs many updates anyway"
                                                    : "there is no room to measure steps";
    return STATUS_OK;
}
