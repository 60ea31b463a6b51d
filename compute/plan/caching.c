#include "compute/plan/caching.h"

#include "compute/plan/fit.h"
#include "compute/plan/machine.h"
#include "compute/store/cache.h"
#include "compute/store/wanted.h"
#include "proto/run/checkpoints.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <math.h>
#include <stdio.h>

/* An evaluation that is given no cache reads that of the run whose adapter it measures. */
static char *parent_of_run(const char *folder)
{
    struct job run;
    if (!folder || job_open(folder, &run) != STATUS_OK)
        return NULL;
    const char *used = run.layout.cache.folder;
    char *parent = used && strrchr(used, '/')
                       ? text_printf("%.*s", (int)(strrchr(used, '/') - used), used)
                       : NULL;
    job_close(&run);
    return parent;
}

/* NULL if the job has none. The caller frees. */
static char *parent_folder(const struct plan *plan)
{
    const struct job *job = plan->work.job;
    const char *asked = job->settings.cache, *fast = job->settings.scratch,
               *run = job->settings.run;
    if (job->settings.no_cache)
        return NULL;
    if (asked)
        return text_printf("%s", asked);
    if (!plan->trains)
        return job->kind == JOB_EVAL ? parent_of_run(job->settings.adapter_run) : NULL;
    return fast ? text_printf("%s/lazylora-cache", fast)
                : run_path(run ? run : job->scratch, RUN_CACHE);
}

/* Only a hint: optim decides where a run goes on, and a sweep makes what the cache lacks. */
static size_t newest_checkpoint(const struct job *job)
{
    return job->previous && job_trains(job) ? checkpoints_newest(job->settings.run) : 0;
}

struct census {
    struct cache cache;
    struct cache_bill *bill;
};

static int count_sequence(void *context, const uint32_t *ids, size_t count)
{
    const struct census *census = context;
    const struct cache_entry entry = cache_entry_of(&census->cache, ids, count);
    const double bytes = (double)round_up(cache_entry_bytes(&census->cache, entry), PAGE_BYTES);
    census->bill->bytes += bytes;
    if (!cache_has(&census->cache, entry)) {
        census->bill->missing_bytes += bytes;
        census->bill->missing_tokens += count;
    }
    return STATUS_OK;
}

static bool fill_fits(struct plan *fill, size_t tokens)
{
    return fit_layout(fill, tokens, 0) && fit_scratch(fill);
}

/* The largest batch that leaves the disk as much room to run ahead as it can use. */
static size_t largest_fill(struct plan *fill, const struct plan *run)
{
    size_t fitting = run->layout.longest;
    size_t most = size_max(fitting, size_min(run->cache.missing_tokens, LARGEST_AUTO_BATCH));
    while (fitting < most) {
        const size_t middle = most - (most - fitting) / 2;
        if (fill_fits(fill, middle) &&
            fill->pool_bytes >= size_min(run->pool_bytes, fill->memory_bill.comfortable_pool))
            fitting = middle;
        else
            most = middle - 1;
    }
    /* A sixteenth is spared, so that a resumed sweep still fits if a little less is free. */
    return fitting >= size_min(run->cache.missing_tokens, LARGEST_AUTO_BATCH)
               ? fitting
               : size_max(run->layout.longest, fitting - fitting / 16);
}

/* The batch of a sweep that was stopped, or 0. With any other, that sweep would begin again. */
static size_t interrupted_fill(const struct job *job)
{
    AUTO_FREE char *folder = run_path(job->scratch, SCRATCH_FILL);
    return folder_is_vacant(folder) || !job->previous ? 0 : job->previous->fill.sweep_tokens;
}

static struct plan choose_fill(const struct plan *run, double scratch_free)
{
    struct plan fill = *run;
    fill.copies = 1;
    fill.work.measures_steps = false;
    fill.share = 1; /* any row may be dealt to any rank */
    fill.scratch_free = scratch_free;
    fill.work.lowest_layer = fill.work.shape.layers;
    fill.work.fills_cache = true;
    fill.work.aid_share = 0;
    size_t fitting = interrupted_fill(run->work.job);
    if (fitting < run->layout.longest || !fill_fits(&fill, fitting))
        fitting = largest_fill(&fill, run);
    fill_fits(&fill, fitting);
    /* A sweep takes whole sequences, so on average half of one is left empty. */
    const size_t tokens = run->cache.missing_tokens;
    const double carried = fmax(1, (double)fitting - fill.work.typical_length / 2);
    fill.steps = tokens <= fitting ? 1 : (size_t)ceil((double)tokens / carried);
    fill.time =
        demand_time(&fill.work, &fill.speeds, (double)tokens / (double)fill.steps, fill.pool_bytes);
    return fill;
}

static struct job_layout plan_fill(struct plan *plan, const char *parent, size_t steps_done)
{
    const struct job *job = plan->work.job;
    struct cache_bill *bill = &plan->cache;
    const double taken = folders_share_disk(parent, job->scratch) ? bill->missing_bytes : 0;
    const struct plan fill = choose_fill(plan, plan->scratch_free - taken);
    bill->fill_tokens = fill.layout.sweep_tokens;
    bill->fill_sweeps = fill.steps;
    bill->fill_seconds = fill.time.seconds * (double)fill.steps;

    struct job_layout layout = plan_layout(&fill);
    layout.cache = job->layout.cache;
    layout.batch_tokens = plan->layout.batch_tokens; /* the schedule's */
    layout.probe_tokens = plan->layout.probe_tokens;
    layout.steps_done = steps_done;
    return layout;
}

static double free_bytes(const struct plan *plan, const char *parent)
{
    const struct job *job = plan->work.job;
    const char *run = job->settings.run;
    if (folders_share_disk(parent, job->scratch))
        return plan->scratch_free - plan->scratch.peak;
    return plan->trains && run && folders_share_disk(parent, run)
               ? plan->run_free - demand_checkpoint_bytes(&plan->work)
               : (double)folder_free_bytes(parent);
}

/* A model's fingerprint only samples large shards, so their stamp is in the name too. A folder from
   before there were stamps gets that of the first run to use it. The caller frees. */
static char *stamped_folder(const struct job *job, const char *parent, const struct cache_key *key)
{
    const char *stamp = job->model.stamp;
    AUTO_FREE char *plain = cache_folder(parent, key),
                   *stamped = stamp ? text_printf("%s" CACHE_STAMP_MARK "%s", plain, stamp) : NULL;
    const bool stays_plain = !stamped || (file_exists(plain) && !file_exists(stamped) &&
                                          (!job_trains(job) || rename(plain, stamped) != 0));
    return text_printf("%s", stays_plain ? plain : stamped);
}

int caching_decide(struct job *job, struct plan *plan, enum isa isa)
{
    struct cache_bill *bill = &plan->cache;
    const unsigned forward = plan->work.precision.forward;
    const struct cache_key key = {.model = job->model.fingerprint,
                                  .layer = job_lowest_adapted_layer(job),
                                  .bf16_products = forward & PRODUCT_BF16,
                                  .int16_products = forward & PRODUCT_INT16,
                                  .bf16_activations = plan->work.bf16_activations,
                                  .isa = isa,
                                  .on_gpu = backend_wants_device(&job->settings)};
    AUTO_FREE char *parent = parent_folder(plan);
    if (!parent || !key.layer || key.layer == job->shape.layers)
        return STATUS_OK;
    bill->use = CACHE_TRACED;
    if (job->settings.trace)
        return STATUS_OK;
    bill->use = CACHE_MISMATCHED;
    if (job_has_loss(job, loss_has_mismatches))
        return STATUS_OK;

    AUTO_FREE char *folder = stamped_folder(job, parent, &key);
    const bool borrowed = !plan->trains && !job->settings.cache;
    const struct job_cache record = {intern_text(folder), key.layer, .read_only = borrowed};
    const size_t steps_done = newest_checkpoint(job);
    struct census census = {.bill = bill};
    cache_open(&census.cache, &record, &job->shape, key.bf16_activations);
    const int status = wanted_visit(job, steps_done, count_sequence, &census);
    cache_close(&census.cache);
    TRY(status);

    bill->free_bytes = fmax(0, free_bytes(plan, parent));
    if (machine_keeps_in_memory(parent))
        bill->free_bytes =
            fmin(bill->free_bytes,
                 (double)(plan->memory - size_min(plan->memory, job->layout.memory_bytes)));
    bill->use = borrowed || bill->missing_bytes <= bill->free_bytes ? CACHE_USED : CACHE_TOO_LARGE;
    if (bill->use != CACHE_USED)
        return STATUS_OK;
    job->layout.cache = record;
    bill->time_without = plan->time;
    if (plan->trains || !bill->missing_tokens)
        plan->work.cached_layers = key.layer;
    if (plan->trains && bill->missing_tokens)
        job->fill = plan_fill(plan, parent, steps_done);
    return STATUS_OK;
}
