#include "optim/store/history.h"

#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <dirent.h>
#include <stdio.h>

static int newest_first(const void *a, const void *b)
{
    const size_t left = *(const size_t *)a, right = *(const size_t *)b;
    return (left < right) - (left > right);
}

/* The steps whose names have exactly this ending. */
static size_t list_ending(const char *run, const char *ending, size_t **steps)
{
    AUTO_FREE char *path = run_path(run, RUN_CHECKPOINTS);
    *steps = allocate(0, sizeof **steps);
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        const size_t step = strtoul(entry->d_name + strcspn(entry->d_name, "0123456789"), NULL, 10);
        AUTO_FREE char *name = text_printf(RUN_STEP_PREFIX "%06zu%s", step, ending);
        if (!text_equal(entry->d_name, name))
            continue;
        *steps = reallocate(*steps, count + 1, sizeof **steps);
        (*steps)[count++] = step;
    }
    closedir(folder);
    qsort(*steps, count, sizeof **steps, newest_first);
    return count;
}

size_t history_list(const char *run, size_t **steps)
{
    return list_ending(run, "", steps);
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
    const size_t count = list_ending(run, ".partial", &steps);
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *path = history_partial_path(run, steps[i]);
        TRY(folder_remove(path));
    }
    return folder_sync(run);
}

int history_remove(const char *run, size_t step)
{
    /* Renamed first, so that a kill cannot leave half of it under its own name. A full disk may
       refuse even that, and must not keep us from making room. */
    AUTO_FREE char *path = run_checkpoint_path(run, step);
    AUTO_FREE char *partial_path = history_partial_path(run, step);
    return folder_remove(rename(path, partial_path) == 0 ? partial_path : path);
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
