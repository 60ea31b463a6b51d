#include "compute/plan/fit.h"

#include "compute/plan/recipe.h"
#include "compute/plan/sample.h"
#include "compute/sweep/sweep.h"
#include "proto/cluster/shares.h"
#include "proto/util/alloc.h"

#include <math.h>

enum { STATE_SEQUENCES = 8, LONGEST_PIECE = 4096 };
/* A smaller round would spend its time reading the experts again. */
enum { LEAST_ROUND = 4096 };

static size_t beside_pool(const struct memory_bill *bill)
{
    return bill->programs + bill->workspace + bill->exchange + bill->files;
}

size_t fit_least_memory(const struct plan *plan)
{
    return beside_pool(&plan->memory_bill) + plan->memory_bill.least_pool;
}

bool fit_pool(struct plan *plan)
{
    plan->layout.workspace_bytes = sweep_workspace_bytes(&plan->work.shape, &plan->layout);
    plan->memory_bill = demand_memory(&plan->work, &plan->layout);
    if (fit_least_memory(plan) > plan->memory)
        return false;
    const size_t spare = (plan->memory - beside_pool(&plan->memory_bill)) / PAGE_BYTES * PAGE_BYTES;
    plan->pool_bytes =
        size_min(spare, size_max(plan->work.job->model.bytes, plan->memory_bill.least_pool));
    return true;
}

/* Each pass reads the head again, so it takes as many tokens as the workspace holds anyway. */
static void widen_head(const struct shape *shape, struct job_layout *layout)
{
    const size_t bytes = sweep_workspace_bytes(shape, layout);
    for (size_t more = layout->sweep_tokens; more > 0; more /= 2) {
        struct job_layout wider = *layout;
        wider.head_tokens = size_min(layout->sweep_tokens, layout->head_tokens + more);
        if (wider.head_tokens > layout->head_tokens &&
            sweep_workspace_bytes(shape, &wider) <= bytes)
            *layout = wider;
    }
}

/* Of the layouts that did not fit, the nearest miss. Short pieces leave more states, which on a RAM
   disk take memory, so that need not be the last. */
struct chunk_search {
    struct plan *plan;
    size_t least_memory;
    struct job_layout smallest;
};

static bool fit_chunk(struct chunk_search *search, size_t chunk, size_t expert_tokens)
{
    struct plan *plan = search->plan;
    struct job_layout *layout = &plan->layout;
    layout->chunk_tokens = layout->head_tokens = size_min(chunk, layout->sweep_tokens);
    layout->attention_tokens = size_min(chunk, size_max(layout->longest, layout->sweep_tokens));
    layout->expert_tokens = expert_tokens < layout->sweep_tokens ? expert_tokens : 0;
    if (fit_pool(plan))
        return true;
    if (fit_least_memory(plan) < search->least_memory)
        *search = (struct chunk_search){plan, fit_least_memory(plan), *layout};
    return false;
}

bool fit_pool_is_comfortable(const struct plan *plan)
{
    return plan->pool_bytes >=
           size_min(plan->work.job->model.bytes, plan->memory_bill.comfortable_pool);
}

/* As few as will do. */
static bool fit_rounds(struct chunk_search *search, size_t chunk, bool comfortably)
{
    const struct plan *plan = search->plan;
    const struct job *job = plan->work.job;
    if (job->settings.expert_tokens || !job->shape.experts)
        return false;
    for (size_t rounds = 2; plan->layout.sweep_tokens > (rounds - 1) * LEAST_ROUND; rounds++)
        if (fit_chunk(search, chunk, divide_up(plan->layout.sweep_tokens, rounds)) &&
            (!comfortably || fit_pool_is_comfortable(plan)))
            return true;
    return false;
}

static bool choose_chunk(struct chunk_search *search)
{
    const struct plan *plan = search->plan;
    const struct settings *settings = &plan->work.job->settings;
    const size_t asked = settings->chunk_tokens, round = settings->expert_tokens;
    if (asked)
        return fit_chunk(search, asked, round) || fit_rounds(search, asked, false);
    for (size_t chunk = LARGEST_CHUNK; chunk >= EFFICIENT_CHUNK; chunk /= 2)
        if (fit_chunk(search, chunk, round) && fit_pool_is_comfortable(plan))
            return true;
    for (size_t chunk = EFFICIENT_CHUNK; chunk >= SMALLEST_CHUNK; chunk /= 2)
        if (fit_chunk(search, chunk, round))
            return true;
    if (fit_rounds(search, LARGEST_CHUNK / 2, true))
        return true;
    for (size_t chunk = EFFICIENT_CHUNK; chunk >= SMALLEST_CHUNK; chunk /= 2)
        if (fit_rounds(search, chunk, false))
            return true;
    return false;
}

/* Each piece fetches its past and leaves a state, so it is as long as the workspace allows anyway.
 */
static void widen_attention(const struct shape *shape, struct job_layout *layout)
{
    const size_t bytes = sweep_workspace_bytes(shape, layout),
                 most = size_min(layout->longest, LONGEST_PIECE);
    for (size_t more = LONGEST_PIECE; more > 0; more /= 2) {
        struct job_layout wider = *layout;
        wider.attention_tokens = size_min(most, layout->attention_tokens + more);
        if (wider.attention_tokens > layout->attention_tokens &&
            sweep_workspace_bytes(shape, &wider) <= bytes)
            *layout = wider;
    }
}

/* As many as scratch has room for, or else those with which it needs least. */
static void choose_kept_layers(struct plan *plan)
{
    const struct job *job = plan->work.job;
    struct job_layout trial = plan->layout;
    if (trial.kept_layers || !trial.backward || job->kind == JOB_GRADCHECK)
        return;
    double least = demand_scratch(&plan->work, &trial).peak;
    trial.kept_layers = plan->work.shape.layers - plan->work.lowest_layer;
    while (least > plan->scratch_free && --trial.kept_layers > 0) {
        const double peak = demand_scratch(&plan->work, &trial).peak;
        if (peak < least)
            plan->layout.kept_layers = trial.kept_layers;
        least = fmin(least, peak);
    }
}

void fit_note_layout(struct plan *plan)
{
    plan->work.computed = sample_measure(plan->sample, &plan->work, &plan->layout);
    plan->work.expert_tokens = plan->layout.expert_tokens;
    plan->work.kept_layers = plan->layout.kept_layers;
}

/* A cache, `trace` and a dump hold every token, and gradcheck varies each on its own. */
static void choose_sharing(const struct plan *plan, struct job_layout *layout)
{
    const struct job *job = plan->work.job;
    layout->shares = !job->settings.no_sharing && job->kind != JOB_GRADCHECK &&
                     job->kind != JOB_GENERATE && !job->settings.part.count;
    for (size_t i = 0; i < job->dataset_count; i++)
        layout->has_pairs |= job->datasets[i].pairs > 0;
    layout->trims = layout->shares && (plan->trains || job->kind == JOB_EVAL) &&
                    !plan->work.fills_cache &&
                    (!job->adapter_count || !job_lowest_adapted_layer(job));
}

/* A mismatch may join the longest prompt to the longest answer. */
static size_t longest_sequence(const struct plan *plan)
{
    const struct job *job = plan->work.job;
    const size_t longest = size_max(plan->longest, plan->longest_held_out);
    return job_has_loss(job, loss_has_mismatches) ? 2 * longest : longest;
}

bool fit_layout(struct plan *plan, size_t batch_tokens, size_t riding_tokens)
{
    const struct job *job = plan->work.job;
    const size_t own_tokens = shares_room(plan->share, batch_tokens, plan->longest);
    const size_t probe = plan->work.measures_steps ? recipe_probe_tokens(plan, batch_tokens) : 0;
    const size_t step_tokens = own_tokens + riding_tokens + CHECK_TRIALS * probe;
    struct job_layout *layout = &plan->layout;
    *layout = (struct job_layout){
        .batch_tokens = batch_tokens,
        .sweep_tokens =
            plan->copies * (plan->work.fills_cache ? 1 : job_loss_copies(job)) *
            size_max(step_tokens, size_max(SEARCH_TRIALS * probe, plan->longest_held_out)),
        .probe_tokens = probe,
        .longest = longest_sequence(plan) + plan->work.generated_tokens,
        .head_rows = job->units.head_rows,
        .state_sequences = size_min(plan->work.generated_sequences, STATE_SEQUENCES),
        .threads = job->settings.threads,
        .backward = plan->work.lowest_layer < plan->work.shape.layers,
    };
    layout->trained_tokens = layout->backward ? plan->copies * own_tokens : 0;
    for (size_t i = 0; i < job->adapter_count; i++)
        layout->rank = size_max(layout->rank, job->adapters[i].spec.rank);
    layout->kept_layers = layout->backward ? job->settings.kept_layers : 0;
    choose_sharing(plan, layout);
    struct chunk_search search = {plan, .least_memory = SIZE_MAX};
    if (!choose_chunk(&search)) {
        *layout = search.smallest;
        return fit_pool(plan);
    }
    if (!job->settings.chunk_tokens)
        widen_attention(&plan->work.shape, layout);
    if (!job->settings.chunk_tokens || !job->settings.head_rows)
        widen_head(&plan->work.shape, layout);
    choose_kept_layers(plan);
    fit_note_layout(plan);
    return true;
}

bool fit_scratch(struct plan *plan)
{
    plan->scratch = demand_scratch(&plan->work, &plan->layout);
    return plan->scratch.peak <= plan->scratch_free;
}
