#include "optim/store/history.h"

#include "proto/run/checkpoints.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <stdio.h>

size_t history_list(const char *run, size_t **steps)
{
    return checkpoints_list(run, "", steps);
}

char *history_partial_path(const char *run, size_t step)
{
    AUTO_FREE char *path = run_checkpoint_path(run, step);
    return text_printf("%s.partial", path);
}

int history_prepare(const char *run)
{
    AUTO_FREE char *folder = run_path(run, RUN_CHECKPOINTS);
    TRY(folder_create(folder));
    AUTO_FREE size_t *steps = NULL;
    const size_t count = checkpoints_list(run, ".partial", &steps);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = history_partial_path(run, steps[i]);
        TRY(folder_remove(path));
    }
    return folder_sync(folder); /* a killed run may have left its last rename in memory */
}

int history_remove(const char *run, size_t step)
{
    /* Renamed first, so that a kill cannot leave half of it under its own name. A full disk may
       refuse even that, and must not keep us from making room. */
    AUTO_FREE char *path = run_checkpoint_path(run, step);
    AUTO_FREE char *partial_path = history_partial_path(run, step);
    AUTO_FREE char *folder = run_path(run, RUN_CHECKPOINTS);
    TRY(folder_remove(rename(path, partial_path) == 0 ? partial_path : path));
    return folder_sync(folder); /* or a finished run might keep its remains */
}

int history_prune(const char *run, size_t newest, size_t save_every, size_t keep, bool keeps_start)
{
    AUTO_FREE size_t *steps = NULL;
    const size_t count = history_list(run, &steps);
    size_t seen = 0, multiples = 0;
    for (size_t i = 0; i < count; i++) {
        if (steps[i] > newest) /* a damaged one, which is replaced when its step is redone */
            continue;
        const bool recent = ++seen <= 2;
        const bool chosen =
            steps[i] ? steps[i] % save_every == 0 && ++multiples <= keep : keeps_start;
        if (!recent && !chosen)
            TRY(history_remove(run, steps[i]));
    }
    return STATUS_OK;
}
