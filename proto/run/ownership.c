#include "proto/run/ownership.h"
#include "proto/run/paths.h"

#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

char *ownership_run_of(const char *path)
{
    AUTO_FREE char *folder = path_resolved(path);
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        AUTO_FREE char *record = run_path(folder, RUN_RECORD);
        for (enum run_part part = 0; part < RUN_TOP_PART_COUNT; part++)
            if (text_equal(slash + 1, run_part_name(part)) &&
                artifact_is_at(ARTIFACT_JOB_RECORD, record))
                return text_printf("%s", folder);
    }
    return NULL;
}

/* Such a link may be waiting for its disk. */
static int check_reachable(const char *flag, const char *path)
{
    AUTO_FREE char *copy = path_absolute(path);
    char *at = copy;
    struct stat facts;
    while (lstat(at, &facts) != 0 && !text_equal(at, "/") && !text_equal(at, "."))
        at = dirname(at);
    if (stat(at, &facts) != 0)
        return REFUSE("--%s: %s is a link to nothing; mend it, or choose another place", flag, at);
    if (!S_ISDIR(facts.st_mode) && !file_exists(path))
        return REFUSE("--%s: %s is not a folder; choose another place", flag, at);
    return STATUS_OK;
}

static int refuse_foreign(const char *flag, const char *path, enum artifact artifact)
{
    return REFUSE("--%s would replace %s, which is not %s that lazylora wrote; move it away, or "
                  "choose another --%s",
                  flag, path, artifact_name(artifact), flag);
}

int ownership_check(const char *flag, const char *path, enum artifact artifact)
{
    TRY(check_reachable(flag, path));
    AUTO_FREE char *real = path_resolved(path);
    if (artifact_is_at(artifact, real))
        return STATUS_OK;
    struct stat facts;
    const bool exists = stat(path, &facts) == 0;
    if (exists && S_ISDIR(facts.st_mode))
        return REFUSE("--%s %s is a folder; name a file", flag, path);
    AUTO_FREE char *run = ownership_run_of(path);
    if (run)
        return REFUSE("--%s %s belongs to a run; name another file", flag, path);
    const bool holds_nothing = !exists || S_ISCHR(facts.st_mode) || S_ISFIFO(facts.st_mode) ||
                               (S_ISREG(facts.st_mode) && facts.st_size == 0);
    return holds_nothing ? STATUS_OK : refuse_foreign(flag, path, artifact);
}

int ownership_check_folder(const char *flag, const char *path)
{
    TRY(check_reachable(flag, path));
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISDIR(facts.st_mode))
        return REFUSE("--%s %s is not a folder; choose another place", flag, path);
    return STATUS_OK;
}

int ownership_check_trace(const char *flag, const char *folder)
{
    static const char *const names[] = {"trace.json", "trace.bin", "tokens.safetensors",
                                        "SHA256SUMS"};
    TRY(ownership_check_folder(flag, folder));
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = text_printf("%s/%s", folder, names[i]);
        if (path_is_taken(path) && !artifact_is_at(ARTIFACT_TRACE_FILE, path))
            return refuse_foreign(flag, path, ARTIFACT_TRACE_FILE);
    }
    return STATUS_OK;
}

int ownership_remove(const char *path, enum artifact artifact)
{
    if (!artifact_is_at(artifact, path))
        return STATUS_OK;
    /* A draft's record is its proof, so that goes last. */
    static const enum run_part first[] = {RUN_DATA, RUN_LOGS};
    for (size_t i = 0; artifact == ARTIFACT_DRAFT && i < COUNT_OF(first); i++) {
        AUTO_FREE char *part = run_path(path, first[i]);
        TRY(folder_remove(part));
    }
    if (artifact == ARTIFACT_DRAFT)
        TRY(folder_sync(path));
    return folder_remove(path);
}
