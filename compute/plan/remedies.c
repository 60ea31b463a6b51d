#include "compute/plan/remedies.h"

#include "compute/plan/fit.h"
#include "proto/run/recipe.h"
#include "proto/util/alloc.h"
#include "proto/util/quantity.h"

/* In bytes a second: an SSD behind USB, and one inside the machine. */
static const double USB_SSD_RATE = 1e9, INTERNAL_SSD_RATE = 2e9;

/* Changes a copy of the job, and says how; or gives NULL if there is no such remedy. */
typedef char *remedy_change(const struct plan *plan, struct job *job);

static char *double_batch(const struct plan *plan, struct job *job)
{
    struct settings *settings = &job->settings;
    if (plan->steps < 2 || plan->layout.batch_tokens >= plan->data_tokens ||
        2 * settings->batch_tokens > BATCH_TOKEN_LIMIT)
        return NULL;
    settings->batch_tokens *= 2;
    settings->steps = divide_up(settings->steps, 2);
    AUTO_FREE char *steps = settings->steps ? text_printf(" --steps %zu", settings->steps) : NULL;
    return text_printf("--batch-tokens %zu%s, for half the updates", settings->batch_tokens,
                       steps ? steps : "");
}

static char *top_quarter(const struct plan *plan, struct job *job)
{
    size_t end = 0;
    for (size_t i = 0; i < job->adapter_count; i++)
        for (size_t layer = end; layer < job->shape.layers; layer++)
            end = job->adapters[i].spec.targets[layer] ? layer + 1 : end;
    const size_t first = end - divide_up(end - plan->work.lowest_layer, 4);
    for (size_t i = 0; i < job->adapter_count; i++) {
        struct job_adapter *adapter = &job->adapters[i];
        memset(adapter->spec.targets, 0, first * sizeof *adapter->spec.targets);
        if (adapter->source || adapter_first_layer(&adapter->spec, &job->shape) >= end)
            return NULL;
    }
    return first > plan->work.lowest_layer ? text_printf("--layers %zu-%zu", first, end - 1) : NULL;
}

static char *add_trunk(const struct plan *plan, struct job *job)
{
    if (job->settings.trunk || !job->shape.experts || job->model.dense_read_rate >= USB_SSD_RATE)
        return NULL;
    double bytes = (double)job->model.bytes;
    for (size_t layer = 0; layer < job->shape.layers; layer++)
        if (shape_has_experts(&job->shape, layer))
            bytes -= (double)(job->shape.experts * plan->work.job->model.unit_bytes.expert);
    job->settings.trunk = "";
    job->model.dense_read_rate = INTERNAL_SSD_RATE;
    return text_printf("a --trunk of about %s on a disk of %s/s", quantity_bytes(bytes).text,
                       quantity_bytes(INTERNAL_SSD_RATE).text);
}

static char *faster_disk(const struct plan *plan, struct job *job)
{
    const double now = plan->work.job->model.read_rate,
                 rate = 2 * now > USB_SSD_RATE ? 2 * now : USB_SSD_RATE;
    job->model.read_rate = rate;
    if (!job->settings.trunk)
        job->model.dense_read_rate = rate;
    return text_printf("the model on a disk of %s/s", quantity_bytes(rate).text);
}

static char *double_memory(const struct plan *plan, struct job *job)
{
    if (plan->pool_bytes >= job->model.bytes)
        return NULL;
    job->settings.memory = round_up(2 * plan->memory, 1000000);
    return text_printf("--memory %zuM", job->settings.memory / 1000000);
}

static void price(struct plan *plan, const char *name, remedy_change *change)
{
    struct job job = *plan->work.job;
    AUTO_FREE struct job_adapter *adapters = allocate(job.adapter_count, sizeof *adapters);
    job.adapters = memcpy(adapters, job.adapters, job.adapter_count * sizeof *adapters);
    job.settings.batch_tokens = plan->layout.batch_tokens;
    job.settings.optimizer = layout_optimizer(&plan->layout);
    job.settings.memory = plan->memory;
    AUTO_FREE char *text = change(plan, &job);
    if (!text)
        return;
    struct plan changed;
    const bool fits = plan_again(&job, plan, &changed) == STATUS_OK;
    plan->remedies[plan->remedy_count++] =
        (struct remedy){name, intern_text(text), fits ? plan_total_seconds(&changed) : 0,
                        fits                                          ? NULL
                        : fit_least_memory(&changed) > changed.memory ? "memory"
                                                                      : "disk space"};
}

void remedies_price(struct plan *plan)
{
    price(plan, "batch", double_batch);
    price(plan, "layers", top_quarter);
    price(plan, "trunk", add_trunk);
    price(plan, "disk", faster_disk);
    price(plan, "memory", double_memory);
}
