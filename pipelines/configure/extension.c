#include "pipelines/configure/extension.h"

#include "pipelines/configure/scratch_place.h"
#include "proto/cluster/ranks.h"
#include "proto/run/checkpoints.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"

static struct size_list with_one_more(struct size_list list, size_t value)
{
    AUTO_FREE size_t *longer = allocate(list.count + 1, sizeof *longer);
    for (size_t i = 0; i < list.count; i++)
        longer[i] = list.at[i];
    longer[list.count] = value;
    return intern_sizes(longer, list.count + 1);
}

/* Whether epochs are more than some number of steps is known only with the layout. */
static bool asks_for_more(const struct settings *now, const struct job *run)
{
    if (now->steps)
        return now->steps > run->layout.steps;
    return now->epochs > (run->settings.steps ? 0 : size_max(1, run->settings.epochs));
}

static bool is_lengthened(const struct job *draft)
{
    return draft->previous && draft->extended_at.count > draft->previous->extended_at.count;
}

struct settings extension_settle(struct job *draft)
{
    const struct job *run = draft->previous;
    const struct settings *now = &draft->settings;
    struct settings extended = run->settings;
    draft->extended_at = run->extended_at;
    draft->earlier_steps = run->earlier_steps;
    draft->earlier_epochs = run->earlier_epochs;
    AUTO_FREE char *stalled = run_path(now->run, RUN_STALLED);
    draft->extends = file_exists(stalled) && (!now->patience || now->patience > extended.patience);
    if (!asks_for_more(now, run))
        return extended;
    draft->extends = true;
    draft->extended_at = with_one_more(run->extended_at, checkpoints_newest(now->run));
    for (size_t i = 0; i < run->adapter_count; i++)
        draft->earlier_steps = with_one_more(draft->earlier_steps, run->adapters[i].steps);
    if (!extended.steps)
        draft->earlier_epochs = with_one_more(run->earlier_epochs, size_max(1, extended.epochs));
    extended.steps = now->steps;
    extended.epochs = now->epochs;
    return extended;
}

int extension_check(const struct job *draft)
{
    const struct job *run = draft->previous;
    const char *folder = draft->settings.run;
    if (!draft->extends)
        return STATUS_OK;
    const size_t done = checkpoints_newest(folder);
    AUTO_FREE char *finished = run_path(folder, RUN_FINISHED);
    if (!done && file_exists(finished) && ranks_count() == 1)
        return REFUSE(
            "%s has no checkpoint left, and so no optimizer's state; start a new run from "
            "its adapter: --adapter %s with another --run",
            folder, folder);
    if (is_lengthened(draft) && draft->layout.steps <= run->layout.steps)
        return REFUSE("--epochs %zu makes %zu steps, and %s has %zu already; give more",
                      draft->settings.epochs, draft->layout.steps, folder, run->layout.steps);
    for (size_t i = 0; is_lengthened(draft) && i < run->adapter_count; i++)
        if (run->adapters[i].steps < done)
            return REFUSE("variant %s ended at step %zu, and the run is at step %zu, so it would "
                          "miss the batches between; start a new run from the variants' adapters",
                          run->adapters[i].name, run->adapters[i].steps, done);
    return STATUS_OK;
}

int extension_reopen(const struct job *draft, const char *scratch)
{
    const struct job *run = draft->previous;
    const char *folder = draft->settings.run;
    AUTO_FREE char *finished = run_path(folder, RUN_FINISHED),
                   *stalled = run_path(folder, RUN_STALLED);
    const size_t done = checkpoints_newest(folder);
    /* After an adapter's last step, the sweep under way lacks the rows that it now has. */
    for (size_t i = 0; is_lengthened(draft) && i < run->adapter_count; i++)
        if (run->adapters[i].steps <= done)
            TRY(scratch_remove(scratch));
    if (draft->extends) {
        AUTO_FREE char *status = run_path(folder, RUN_STATUS); /* it may say "finished" too */
        TRY(folder_remove(status));
        TRY(folder_remove(finished));
        TRY(folder_sync(folder));
    }
    if (is_lengthened(draft) && !ranks_own())
        output_printf(
            stderr,
            "extending the run from %zu to %zu steps, after step %zu; the rate now follows "
            "the schedule of %zu steps\n",
            run->layout.steps, draft->layout.steps, done, draft->layout.steps);
    return folder_remove(stalled);
}
