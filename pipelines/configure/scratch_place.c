#include "pipelines/configure/scratch_place.h"

#include "proto/run/ownership.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <stdio.h>
#include <unistd.h>
#include <xxhash.h>

static const enum run_part PARTS[] = {SCRATCH_SWEEP,        SCRATCH_FILL,     SCRATCH_RECALL,
                                      SCRATCH_REFERENCE,    SCRATCH_OUTCOMES, SCRATCH_GRADIENTS,
                                      SCRATCH_OWN_GRADIENTS};

char *scratch_place(const struct job *job)
{
    const char *fast = job->settings.scratch, *run = job->settings.run;
    if (!fast)
        return run_path(run, RUN_SCRATCH);
    AUTO_FREE char *real = path_resolved(run);
    return text_printf("%s/lazylora-run.%s.%08x", fast, job->id,
                       (uint32_t)XXH3_64bits(real, strlen(real)));
}

static bool is_of_original(const struct job *record, const char *run)
{
    const char *first_home = record->settings.run;
    if (!first_home || paths_are_same(first_home, run))
        return false;
    AUTO_JOB struct job original = {0};
    return job_open(first_home, &original) == STATUS_OK &&
           text_equal(original.scratch, record->scratch);
}

char *scratch_earlier_place(const struct job *record, const char *run)
{
    if (!record->settings.scratch) {
        AUTO_FREE char *inside = run_path(run, RUN_SCRATCH);
        return file_exists(inside) ? text_printf("%s", inside) : NULL;
    }
    const char *named = record->scratch;
    AUTO_FREE char *name = text_printf("/lazylora-run.%s", record->id);
    const bool is_own = artifact_is_at(ARTIFACT_SCRATCH, named) && strrchr(named, '/') &&
                        strncmp(strrchr(named, '/'), name, strlen(name)) == 0;
    return is_own && !is_of_original(record, run) ? text_printf("%s", named) : NULL;
}

int scratch_empty(const char *folder)
{
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        AUTO_FREE char *part = run_path(folder, PARTS[i]);
        TRY(folder_remove(part));
    }
    return STATUS_OK;
}

int scratch_remove(const char *folder)
{
    TRY(scratch_empty(folder));
    rmdir(folder);
    return STATUS_OK;
}

int scratch_move(const char *from, const char *to)
{
    if (!from || paths_are_same(from, to))
        return STATUS_OK;
    TRY(folder_create(to));
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        AUTO_FREE char *old_part = run_path(from, PARTS[i]), *new_part = run_path(to, PARTS[i]);
        if (!file_exists(old_part))
            continue;
        TRY(folder_remove(new_part));
        if (rename(old_part, new_part) != 0)
            break;
    }
    /* A disk that has failed is the very reason to move. */
    if (scratch_remove(from) != STATUS_OK)
        warning("%s; remove the old scratch when its disk allows", error_message());
    return STATUS_OK;
}
