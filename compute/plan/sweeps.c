#include "compute/plan/sweeps.h"

#include "compute/plan/recipe.h"
#include "proto/util/alloc.h"
#include "proto/util/resources.h"

/* The other stages' part of a step, which counts in a small one. Compute waits while optim updates
   and saves each adapter. And the reader checks all that it reads, on a core that compute would
   otherwise have had. Each is from those stages' processor time on Granite and on the demo. */
static const double UPDATE_SECONDS = 0.025, UPDATE_SECONDS_A_VALUE = 8e-8;
static const double READER_SECONDS_A_BYTE = 1.1e-10;

static double beside_sweep(const struct plan *plan, const struct time_bill *time)
{
    const struct job *job = plan->work.job;
    double seconds = 0;
    for (size_t i = 0; plan->trains && i < job->adapter_count; i++)
        seconds +=
            UPDATE_SECONDS + UPDATE_SECONDS_A_VALUE *
                                 (double)adapter_total_floats(&job->adapters[i].spec, &job->shape);
    const bool has_spare_core = job->settings.gflops > 0 || job->settings.threads < usable_cores();
    if (!has_spare_core && time->arithmetic > time->reading / 2)
        seconds += READER_SECONDS_A_BYTE * time->bytes_read / (double)job->settings.threads;
    return seconds;
}

struct time_bill sweeps_step_time(const struct plan *plan)
{
    const struct job *job = plan->work.job;
    double tokens = 0;
    for (size_t i = 0; i < plan->copies; i++) {
        const struct job_adapter *adapter = plan->trains ? &job->adapters[i] : NULL;
        const size_t data = adapter ? job->datasets[adapter->dataset].tokens : plan->data_tokens;
        /* A variant that ends early takes part in only some of the steps. */
        const double part =
            adapter && plan->steps ? (double)adapter->steps / (double)plan->steps : 1;
        tokens += part * (double)size_min(plan->layout.batch_tokens, data);
    }
    /* The first update is searched, and the last is checked in a sweep of its own. */
    const double steps = (double)size_max(plan->steps, FEW_UPDATES);
    struct workload work = plan->work;
    work.probe_tokens =
        (steps - 2) / steps * (double)(CHECK_TRIALS * plan->copies * plan->layout.probe_tokens);
    struct time_bill time = demand_time(
        &work, &plan->speeds, plan->share * tokens * work.computed.filling, plan->pool_bytes);
    time.other_stages = beside_sweep(plan, &time);
    time.seconds += time.other_stages;
    return time;
}

static struct time_bill time_of_trials(const struct plan *plan, size_t trials)
{
    struct workload work = plan->work;
    work.lowest_layer = work.shape.layers;
    work.aid_share = job_has_loss(work.job, loss_has_mismatches);
    const size_t tokens = trials * plan->copies * plan->layout.probe_tokens;
    return tokens ? demand_time(&work, &plan->speeds, (double)tokens, plan->pool_bytes)
                  : (struct time_bill){0};
}

void sweeps_time_all(struct plan *plan)
{
    const struct job *job = plan->work.job;
    bool searches = false;
    for (size_t i = 0; i < job->adapter_count; i++)
        searches |= !job->adapters[i].has_lr;
    plan->time = sweeps_step_time(plan);
    struct plan roomy = *plan;
    roomy.work.kept_layers = 0;
    plan->redoing_seconds = plan->time.seconds - sweeps_step_time(&roomy).seconds;
    roomy.work.expert_tokens = 0;
    plan->rounds_seconds =
        plan->time.seconds - plan->redoing_seconds - sweeps_step_time(&roomy).seconds;
    plan->search_time = time_of_trials(plan, searches ? SEARCH_TRIALS : 0);
    plan->check_time = time_of_trials(plan, searches && plan->steps == 1 ? 0 : CHECK_TRIALS);
}
