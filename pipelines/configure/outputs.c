#include "pipelines/configure/outputs.h"

#include "proto/run/ownership.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

/* Whether the path is one of the job's files, or is in one of its folders. */
static bool is_input(const struct settings *settings, const char *path)
{
    const char *const others[] = {settings->prompt_file, settings->adapter, settings->trunk};
    bool found = false;
    for (size_t i = 0; i < settings->data.count; i++)
        found |= path_lies_within(path, settings->data.at[i]);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        found |= others[i] && path_lies_within(path, others[i]);
    return found;
}

static int check_place(const struct settings *settings, const char *flag, const char *path)
{
    TRY(path_check_outside_model(flag, path, settings->model));
    AUTO_FREE char *existing = path_nearest_existing(path);
    if (access(existing, W_OK) != 0)
        return REFUSE("--%s %s cannot be written: %m; choose another place", flag, path);
    return STATUS_OK;
}

static int check_folder(const struct settings *settings, const char *flag, const char *path)
{
    if (!path)
        return STATUS_OK;
    TRY(check_place(settings, flag, path));
    return ownership_check_folder(flag, path);
}

static int check_file(const struct settings *settings, const char *flag, const char *path,
                      enum artifact artifact)
{
    if (!path)
        return STATUS_OK;
    TRY(check_place(settings, flag, path));
    const int status = ownership_check(flag, path, artifact);
    struct stat facts;
    if (status != STATUS_OK && stat(path, &facts) == 0 && S_ISREG(facts.st_mode) &&
        is_input(settings, path))
        return REFUSE("--%s %s is one of the inputs; name another file", flag, path);
    return status;
}

/* A dump takes the place of a name, and a link must stay a link. */
static int check_dump(struct settings *settings)
{
    TRY(check_file(settings, "out", settings->out, ARTIFACT_DUMP));
    const char *out = settings->out;
    struct stat facts;
    if (stat(out, &facts) == 0 && !S_ISREG(facts.st_mode))
        return REFUSE("--out %s is not a regular file; name a file to write", out);
    AUTO_FREE char *real = path_resolved(out);
    settings->out = intern_text(real);
    if (!g_utf8_validate(real, -1, NULL))
        return REFUSE("--out %s leads to a path that is not UTF-8; choose another place", out);
    return STATUS_OK;
}

static int check_traces(const struct settings *settings)
{
    const char *out = settings->out;
    TRY(check_folder(settings, "out", out));
    AUTO_FREE char *record = run_path(out, RUN_RECORD), *sums = text_printf("%s/SHA256SUMS", out),
                   *manifest = text_printf("%s/trace.json", out),
                   *sockets = run_path(out, RUN_SOCKETS);
    if (file_exists(record) || (file_exists(sums) && !file_exists(manifest)))
        return REFUSE("--out %s holds %s; name a folder of its own for the traces", out,
                      file_exists(record) ? "a run" : "files with a SHA256SUMS");
    if (path_is_taken(sockets) && !artifact_is_at(ARTIFACT_SOCKETS_NOTE, sockets))
        return REFUSE("--out %s holds 'sockets', which the job would replace; name a folder of its "
                      "own for the traces",
                      out);
    return ownership_check_trace("out", out);
}

int outputs_check(struct job *draft)
{
    struct settings *settings = &draft->settings;
    if (draft->kind != JOB_GENERATE) /* which only reads it */
        TRY(check_folder(settings, "run", settings->run));
    TRY(check_folder(settings, "scratch", settings->scratch));
    TRY(check_folder(settings, "cache", settings->cache));
    if (draft->kind == JOB_TRACE)
        return check_traces(settings);
    if (draft->kind == JOB_DUMP)
        return check_dump(settings);
    TRY(check_file(settings, "out", settings->out, ARTIFACT_GRADCHECK_TABLE));
    return check_file(settings, "log", settings->log, ARTIFACT_GENERATION_LOG);
}

static bool is_empty_file(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_size == 0;
}

/* What a script makes first, or what a start that was killed has left. */
static bool may_precede_run(const char *run, enum run_part part, const char *path)
{
    AUTO_FREE char *lock = run_path(run, RUN_LOCK);
    if (part == RUN_LOCK)
        return is_empty_file(path);
    if (part == RUN_LOGS)
        return folder_is_vacant(path);
    if (part == RUN_DRAFT)
        return artifact_is_at(ARTIFACT_DRAFT, path);
    if (part == RUN_DATA)
        return artifact_is_at(ARTIFACT_TOKENS, path) &&
               (is_empty_file(lock) || !folder_is_vacant(path));
    return part == RUN_CACHE && artifact_is_at(ARTIFACT_CACHE, path);
}

/* A new run removes and replaces its parts, so they must not be somebody's files. */
int outputs_check_new_run(const char *run)
{
    for (enum run_part part = 0; part < RUN_TOP_PART_COUNT; part++) {
        AUTO_FREE char *path = run_path(run, part), *partial = text_printf("%s.partial", path);
        const bool holds_part = path_is_taken(path) && !may_precede_run(run, part, path);
        if (holds_part || (path_is_taken(partial) && part != RUN_RECORD))
            return REFUSE("%s has no run.json, but holds '%s%s', which a run would replace; choose "
                          "another --run",
                          run, run_part_name(part), holds_part ? "" : ".partial");
    }
    return STATUS_OK;
}

int outputs_check_run(const char *run)
{
    AUTO_FREE char *draft = run_path(run, RUN_DRAFT);
    if (path_is_taken(draft) && !artifact_is_at(ARTIFACT_DRAFT, draft))
        return REFUSE("%s is where the run is prepared, and holds what lazylora did not put there; "
                      "move it away",
                      draft);
    return STATUS_OK;
}
