#include "compute/plan/plan.h"

#include "compute/kernels/product.h"
#include "compute/plan/batch_choice.h"
#include "compute/plan/caching.h"
#include "compute/plan/division.h"
#include "compute/plan/fit.h"
#include "compute/plan/machine.h"
#include "compute/plan/recipe.h"
#include "compute/plan/remedies.h"
#include "compute/plan/sample.h"
#include "compute/plan/sweeps.h"
#include "compute/sweep/engine.h"
#include "proto/cluster/ranks.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"
#include "proto/util/quantity.h"

#include <math.h>

enum { DEFAULT_WARMUP = 5 };

/* Sizes print with three digits, and the least that would do must never print as less. */
static const double ROUNDED_UP = 1.005;

static const char *precision_of(const struct job *job, enum isa isa)
{
    const char *precision =
        job->previous ? job->previous->layout.precision : job->settings.precision;
    return text_equal(precision, "auto")
               ? precision_automatic(isa, backend_wants_device(&job->settings),
                                     job_would_train(job) ? job->shape.hidden : 0)
               : precision;
}

static const char *activations_of(const struct job *job)
{
    const char *asked = job->settings.activations;
    return asked ? asked : text_equal(job->settings.precision, "fp32") ? "fp32" : "bf16";
}

/* Of the room that a run needs, by one that goes on. Its draft has a second copy of data/. */
static double bytes_already_taken(const char *run)
{
    static const enum run_part FOLDERS[] = {RUN_CHECKPOINTS, RUN_ADAPTER, RUN_BEST, RUN_VARIANTS,
                                            RUN_DATA};
    double bytes = 0;
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++) {
        AUTO_FREE char *path = run_path(run, FOLDERS[i]);
        bytes += (double)folder_used_bytes(path);
    }
    return bytes;
}

/* Not so for --data when every variant has its own. */
static bool is_trained_on(const struct job *job, size_t dataset)
{
    for (size_t i = 0; i < job->adapter_count; i++)
        if (job->adapters[i].dataset == dataset)
            return true;
    return false;
}

static void describe_data(struct plan *plan)
{
    const struct job *job = plan->work.job;
    double tokens = 0, labels = 0, rows = 0;
    for (size_t i = 0; i < job->dataset_count; i++) {
        const struct job_dataset *facts = &job->datasets[i];
        if (facts->purpose == PURPOSE_HELD_OUT) {
            plan->held_out_tokens = facts->tokens;
            plan->longest_held_out = facts->longest;
            continue;
        }
        if (plan->trains && !is_trained_on(job, i))
            continue;
        tokens += (double)facts->tokens;
        plan->data_tokens =
            plan->trains ? size_max(plan->data_tokens, facts->tokens) : (size_t)tokens;
        plan->longest = size_max(plan->longest, facts->longest);
        labels += (double)facts->label_tokens;
        rows += (double)facts->rows;
    }
    if (job_has_loss(job, loss_trains_prompts))
        labels += (tokens - labels) / 2;
    plan->work.label_share = labels / tokens;
    /* Of a run's aids, one copy is the reference, which is kept from the first epoch on. */
    plan->work.aid_share = (double)job_loss_copies(job) - 1;
    if (plan->trains && job_has_loss(job, loss_has_reference))
        plan->work.aid_share -= 1 - 1 / (double)size_max(1, job->settings.epochs);
    plan->work.typical_length = tokens / rows;
    plan->work.computed = (struct computed){1, 1, 1, tokens / rows, 0};
    if (job->kind == JOB_GENERATE) {
        plan->work.generated_sequences = plan->copies * (size_t)rows;
        plan->work.generated_tokens =
            job->settings.converses ? job_context_tokens(job) : job->settings.max_tokens;
    }
}

/* A plan's own folder is temporary: it must measure the disk that the run would use. */
static const char *scratch_place(const struct job *job)
{
    const char *run = job->settings.run;
    return job->kind == JOB_PLAN && run && !job->settings.scratch ? run : job->scratch;
}

/* What a stopped run left on a RAM disk is its own to use again. */
static size_t own_free_memory(const struct job *job)
{
    const size_t left = machine_keeps_in_memory(job->scratch) ? folder_used_bytes(job->scratch) : 0;
    return machine_free_memory("") / ranks_on_this_machine() + left;
}

/* What the weights will take of that disk. If they cannot fit, they will be put on another. */
static double download_beside(const struct job *job, const char *path)
{
    const size_t bytes = job->model.download_bytes;
    return bytes && folders_share_disk(job->settings.model.at[0], path) &&
                   bytes < folder_free_bytes(path)
               ? (double)bytes
               : 0;
}

static void describe(const struct job *job, enum isa isa, struct plan *plan)
{
    *plan =
        (struct plan){.work = {.job = job, .shape = job->shape, .lowest_layer = job->shape.layers}};
    plan->isa = isa;
    plan->share = 1;
    plan->trains = job_would_train(job);
    plan->memory = job->settings.memory ? job->settings.memory : own_free_memory(job) / 5 * 4;
    plan->precision = precision_of(job, isa);
    plan->activations = activations_of(job);
    plan->copies = plan->trains ? job->adapter_count : job_compared_models(job);
    plan->work.bf16_activations = text_equal(plan->activations, "bf16");
    plan->work.precision =
        precision_named(plan->precision, isa, backend_wants_device(&job->settings));
    if (plan->trains || job->kind == JOB_DUMP)
        plan->work.lowest_layer = job_lowest_adapted_layer(job);
    if (job->kind == JOB_GRADCHECK)
        plan->work.lowest_layer = 0;
    describe_data(plan);

    const char *run = plan->trains && job->settings.run ? job->settings.run : job->scratch;
    plan->work.scratch_in_memory = machine_keeps_in_memory(scratch_place(job));
    plan->work.run_in_memory = plan->trains && job->settings.run && machine_keeps_in_memory(run);
    const double taken = job->previous && plan->trains ? bytes_already_taken(run) : 0;
    plan->scratch_free =
        (double)(folder_free_bytes(scratch_place(job)) + folder_used_bytes(job->scratch));
    plan->run_free = (double)folder_free_bytes(run) + taken;
    plan->scratch_free -= download_beside(job, scratch_place(job));
    plan->run_free -= download_beside(job, run);
    if (job->settings.free_space)
        plan->scratch_free = plan->run_free = (double)job->settings.free_space;
    plan->checkpoints_take_scratch =
        job->settings.free_space || (plan->trains && folders_share_disk(run, scratch_place(job)));
    if (plan->checkpoints_take_scratch)
        plan->scratch_free += taken - demand_checkpoint_bytes(&plan->work);
}

static int refuse_memory(const struct plan *plan)
{
    const size_t least = divide_up(fit_least_memory(plan), 1000000);
    struct plan alone = *plan;
    alone.layout.threads = 1;
    const size_t files = plan->memory_bill.files;
    AUTO_FREE char *ram_disk =
        files ? text_printf(". Files on a RAM disk take %s of that; give a --scratch and --run on "
                            "a real disk",
                            quantity_bytes((double)files).text)
              : NULL;
    return REFUSE("%s of memory is too little for %zu tokens a sweep in sequences of up to %zu; "
                  "the least that would do is --memory %zuM%s%s",
                  quantity_bytes((double)plan->memory).text, plan->layout.sweep_tokens,
                  plan->layout.longest, least,
                  fit_pool(&alone)           ? ", or fewer --threads"
                  : plan->work.job->previous ? ""
                  : plan->work.generated_tokens
                      ? ", or lower --max-tokens"
                      : ", or lower --batch-tokens, or give --max-length N, which cuts longer "
                        "rows, or with --drop-long-rows leaves them out",
                  ram_disk ? ram_disk : "");
}

/* A run's chunks are fixed, so an automatic ceiling gives up its margin before it refuses them. */
static int keep_layout(struct plan *plan)
{
    const struct job *job = plan->work.job;
    plan->layout = job->previous->layout;
    TRY(layout_check(&plan->layout));
    plan->layout.threads = job->settings.threads;
    fit_note_layout(plan);
    if (!fit_pool(plan) && !job->settings.memory)
        plan->memory = size_min(fit_least_memory(plan), own_free_memory(job));
    return fit_pool(plan) ? STATUS_OK : refuse_memory(plan);
}

static int choose_layout(struct plan *plan)
{
    enum recipe_wish wish = RECIPE_ADAMW;
    TRY(recipe_wish(plan->work.job, &wish));
    if (wish == RECIPE_ORTHOGONAL)
        batch_take_measured_steps(plan);
    bool kept = false;
    if (plan->work.job->previous)
        TRY(division_recall(plan, &kept));
    if (kept)
        return keep_layout(plan);
    if (wish == RECIPE_EITHER)
        TRY(batch_consider_few_updates(plan));
    size_t batch = 0;
    TRY(batch_choose(plan, &batch));
    if (!fit_layout(plan, batch, 0))
        return refuse_memory(plan);
    batch_add_riders(plan, batch);
    return STATUS_OK;
}

static int check_disks(struct plan *plan)
{
    const struct job *job = plan->work.job;
    const double checkpoints = plan->trains ? demand_checkpoint_bytes(&plan->work) : 0;
    if (checkpoints > plan->run_free)
        return REFUSE("checkpoints need %s, but the disk of %s has %s free; free some, lower "
                      "--keep or choose another --run",
                      quantity_bytes(ROUNDED_UP * checkpoints).text,
                      job->settings.run ? job->settings.run : job->scratch,
                      quantity_bytes(plan->run_free).text);
    if (fit_scratch(plan))
        return STATUS_OK;
    return REFUSE("scratch needs at least %s, but %s has room for %s; free some, choose another "
                  "--scratch or lower --batch-tokens",
                  quantity_bytes(ROUNDED_UP * plan->scratch.peak).text, scratch_place(job),
                  quantity_bytes(fmax(0, plan->scratch_free)).text);
}

static size_t warmup_for(const struct plan *plan, size_t steps)
{
    const struct settings *settings = &plan->work.job->settings;
    if (plan->work.measures_steps)
        return 0;
    return settings->given.warmup ? settings->warmup : size_min(DEFAULT_WARMUP, steps / 5);
}

/* Each adapter gets the steps that it would have in a run of its own. */
static int count_steps(struct plan *plan)
{
    const struct job *job = plan->work.job;
    if (!plan->trains)
        plan->steps = divide_up(plan->data_tokens, plan->layout.batch_tokens) +
                      size_max(plan->work.generated_tokens, 1) - 1;
    for (size_t i = 0; plan->trains && i < job->adapter_count; i++) {
        struct job_adapter *adapter = &job->adapters[i];
        size_t steps = 0;
        TRY(recipe_count_steps(job, adapter, plan->layout.batch_tokens, &steps));
        adapter->steps = steps;
        if (plan->work.measures_steps) /* it was counted for AdamW */
            adapter->checkpoint_bytes +=
                (MEASURED_STATE_FLOATS - ADAMW_STATE_FLOATS) * sizeof(float) * adapter->parameters;
        if (job->previous && i < job->previous->adapter_count) /* an extension leaves it */
            adapter->warmup = job->previous->adapters[i].warmup;
        else if (!adapter->has_warmup)
            adapter->warmup = warmup_for(plan, steps);
        plan->steps = size_max(plan->steps, steps);
    }
    plan->warmup = job->previous ? job->previous->layout.warmup : warmup_for(plan, plan->steps);
    return STATUS_OK;
}

double plan_step_seconds(const struct plan *plan)
{
    return plan->time.seconds + plan->time.loading / (double)size_max(plan->steps, 1);
}

double plan_total_seconds(const struct plan *plan)
{
    return plan->cache.fill_seconds + plan_step_seconds(plan) * (double)plan->steps +
           plan->search_time.seconds + plan->check_time.seconds;
}

struct job_layout plan_layout(const struct plan *plan)
{
    const struct memory_bill *bill = &plan->memory_bill;
    struct job_layout layout = plan->layout;
    layout.cache = (struct job_cache){0};
    layout.precision = plan->precision;
    layout.activations = plan->activations;
    layout.steps = plan->steps;
    layout.warmup = plan->warmup;
    layout.exchange_bytes = bill->exchange;
    layout.pool_bytes = plan->pool_bytes;
    layout.memory_bytes =
        bill->programs + bill->workspace + bill->exchange + bill->files + plan->pool_bytes;
    layout.scratch_bytes = (size_t)plan->scratch.peak;
    layout.seconds_per_step = plan_step_seconds(plan);
    return layout;
}

/* A device is tested here, so that a bad one ends the job before any long work. */
static int probe(struct job *job, struct plan *plan)
{
    if (job->settings.gflops > 0) {
        plan->speeds = speeds_described(&plan->work, 1e9 * job->settings.gflops);
        return STATUS_OK;
    }
    const struct backend *backend = NULL;
    TRY(backend_open(job, &backend));
    const struct processor_time before = machine_processor_time();
    plan->speeds = division_probe(&plan->work, backend);
    const struct processor_time after = machine_processor_time();
    const double waiting = after.waiting - before.waiting;
    plan->waiting_share = waiting > 0 ? waiting / (waiting + after.running - before.running) : 0;
    plan->work.device_host_bytes = backend->usage().host_bytes;
    job->device = backend_device(backend);
    if (job->device.name && !job->device.is_gpu)
        warning("that OpenCL device is not a GPU; --device cpu would be faster");
    const int status = backend->status() == STATUS_OK ? STATUS_OK : STATUS_BAD_INPUT;
    backend->close();
    return status;
}

static int arrange(struct job *job, struct plan *plan)
{
    TRY(choose_layout(plan));
    TRY(check_disks(plan));
    TRY(count_steps(plan));
    plan->time = sweeps_step_time(plan);
    job->layout = plan_layout(plan);
    TRY(division_record(plan, job));
    TRY(caching_decide(job, plan, plan->isa));
    sweeps_time_all(plan);
    job->layout.seconds_per_step = plan_step_seconds(plan);
    return STATUS_OK;
}

int plan_again(struct job *job, const struct plan *first, struct plan *plan)
{
    describe(job, first->isa, plan);
    plan->sample = first->sample;
    plan->speeds = first->speeds;
    plan->work.device_host_bytes = first->work.device_host_bytes;
    return arrange(job, plan);
}

static int make_plan(struct job *job, struct plan *plan, struct batch *sample)
{
    enum isa isa = ISA_PORTABLE;
    if (!job_is_surveyed(job) || !job->dataset_count)
        return REFUSE("%s has not been surveyed; run lazylora-survey on it first", job->folder);
    TRY(isa_choose(job->settings.isa, &isa));
    describe(job, isa, plan);
    TRY(sample_read(job, sample));
    plan->sample = sample;
    kernels_start(isa, job->settings.threads);
    const int status = probe(job, plan);
    kernels_stop();
    TRY(status);

    TRY(arrange(job, plan));
    if (job->kind == JOB_PLAN)
        remedies_price(plan);
    return job_save(job);
}

int plan_job(struct job *job, struct plan *plan)
{
    struct batch sample = {0};
    const int status = make_plan(job, plan, &sample);
    plan->sample = NULL;
    batch_free(&sample);
    return status;
}
