#include "compute/plan/recipe.h"

#include "proto/run/schedule.h"
#include "proto/run/variant.h"
#include "proto/util/alloc.h"

/* It finds the best length of an update to about a fifth. */
enum { PROBE_TOKENS = 1024 };

static bool tunes_adamw(const struct settings *settings)
{
    return settings->given.lr || settings->given.steps || settings->given.warmup ||
           settings->given.weight_decay || settings->given.clip;
}

static int check_orthogonal(const struct job *job)
{
    for (size_t i = 0; i < job->adapter_count; i++) {
        if (job->settings.given.warmup || job->adapters[i].has_warmup)
            return REFUSE("--optimizer orthogonal has no warm-up; leave out --warmup");
        if (job->adapters[i].spec.rank > ORTHOGONAL_RANK_LIMIT)
            return REFUSE("--optimizer orthogonal takes ranks up to %d, not %zu; lower --rank, or "
                          "give --optimizer adamw",
                          ORTHOGONAL_RANK_LIMIT, job->adapters[i].spec.rank);
    }
    return STATUS_OK;
}

int recipe_wish(const struct job *job, enum recipe_wish *wish)
{
    const struct settings *settings = &job->settings;
    const char *named =
        job->previous ? layout_optimizer(&job->previous->layout) : settings->optimizer;
    *wish = text_equal(named, OPTIMIZER_ORTHOGONAL) ? RECIPE_ORTHOGONAL : RECIPE_ADAMW;
    if (*wish == RECIPE_ORTHOGONAL)
        return job->previous ? STATUS_OK : check_orthogonal(job);
    bool is_open = job_would_train(job) && !text_equal(named, OPTIMIZER_ADAMW);
    is_open &= !tunes_adamw(settings);
    for (size_t i = 0; is_open && i < settings->variant.count; i++) {
        struct settings own;
        TRY(variant_settings(settings->variant.at[i], settings, &(const char *){NULL}, &own));
        is_open &= !tunes_adamw(&own);
    }
    for (size_t i = 0; i < job->adapter_count; i++)
        is_open &= job->adapters[i].spec.rank <= ORTHOGONAL_RANK_LIMIT &&
                   !job->datasets[job->adapters[i].dataset].loss;
    *wish = is_open ? RECIPE_EITHER : RECIPE_ADAMW;
    return STATUS_OK;
}

/* Half of the rows must fit it whole. */
size_t recipe_probe_tokens(const struct plan *plan, size_t batch_tokens)
{
    const struct job *job = plan->work.job;
    size_t tokens = size_min(PROBE_TOKENS, batch_tokens);
    for (size_t i = 0; i < job->adapter_count; i++)
        tokens = size_max(tokens, job->datasets[job->adapters[i].dataset].median_length);
    return tokens;
}

int recipe_count_steps(const struct job *job, const struct job_adapter *adapter,
                       size_t batch_tokens, size_t *steps)
{
    *steps = job->settings.steps;
    if (*steps)
        return STATUS_OK;
    AUTO_FREE char *path = job_dataset_path(job, adapter->dataset);
    struct token_file data;
    TRY(token_file_open(path, &data));
    struct schedule schedule;
    schedule_open_for(&schedule, job, &data, batch_tokens, adapter->seed);
    *steps = schedule_steps_for(&schedule, size_max(1, job->settings.epochs));
    schedule_close(&schedule);
    token_file_close(&data);
    return STATUS_OK;
}

int recipe_most_steps(const struct job *job, size_t batch_tokens, size_t *steps)
{
    *steps = 0;
    for (size_t i = 0; i < job->adapter_count; i++) {
        size_t own = 0;
        TRY(recipe_count_steps(job, &job->adapters[i], batch_tokens, &own));
        *steps = size_max(*steps, own);
    }
    return STATUS_OK;
}

int recipe_even_batch(const struct plan *plan, size_t steps, size_t *batch_tokens)
{
    for (size_t least = plan->longest; least < *batch_tokens;) {
        const size_t middle = least + (*batch_tokens - least) / 2;
        size_t needed = 0;
        TRY(recipe_most_steps(plan->work.job, middle, &needed));
        if (needed <= steps)
            *batch_tokens = middle;
        else
            least = middle + 1;
    }
    return STATUS_OK;
}
