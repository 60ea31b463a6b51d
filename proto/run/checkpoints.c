#include "proto/run/checkpoints.h"

#include "proto/run/paths.h"
#include "proto/util/alloc.h"

#include <dirent.h>

static int newest_first(const void *a, const void *b)
{
    const size_t left = *(const size_t *)a, right = *(const size_t *)b;
    return (left < right) - (left > right);
}

size_t checkpoints_list(const char *run, const char *ending, size_t **steps)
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

size_t checkpoints_newest(const char *run)
{
    AUTO_FREE size_t *steps = NULL;
    return checkpoints_list(run, "", &steps) ? steps[0] : 0;
}
