#include "pipelines/configure/outputs.h"

#include "proto/base.h"
#include "proto/fields.h"
#include "proto/files.h"
#include "proto/folders.h"

#include <sys/stat.h>
#include <unistd.h>

static const char *const PARTS_OF_RUN[] = {
    "run.json",      "adapter",    "best",    "checkpoints", "data",   "draft",    "finished",
    "metrics.jsonl", "eval.jsonl", "scratch", "sockets",     "traces", "variants", "evaluations"};

static bool has_record(const char *folder)
{
    AUTO_FREE char *record = text_printf("%s/run.json", folder);
    return file_exists(record);
}

static bool is_part_of_run(const char *path)
{
    AUTO_FREE char *folder = realpath(path, NULL);
    for (char *slash; folder && (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        for (size_t i = 0; i < COUNT_OF(PARTS_OF_RUN); i++)
            if (text_equal(slash + 1, PARTS_OF_RUN[i]) && has_record(folder))
                return true;
    }
    return false;
}

/* Whether the path is one of a flag's files, or is in one of its folders. */
static bool is_input(const char *path, const json_t *input)
{
    for (size_t i = 0; i < json_array_size(input); i++)
        if (is_input(path, json_array_get(input, i)))
            return true;
    return json_is_string(input) && path_lies_within(path, json_string_value(input));
}

/* The job will replace the file that this flag names. */
static int check_output_file(const json_t *settings, const char *flag)
{
    static const char *const inputs[] = {"data", "prompt_file", "adapter", "trunk"};
    const char *path = field_text(settings, flag);
    struct stat facts;
    if (!path || stat(path, &facts) != 0)
        return STATUS_OK;
    if (S_ISDIR(facts.st_mode))
        return REFUSE("--%s %s is a folder; name a file", flag, path);
    if (is_part_of_run(path))
        return REFUSE("--%s %s belongs to a run; name another file", flag, path);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (is_input(path, json_object_get(settings, inputs[i])))
            return REFUSE("--%s %s is one of the inputs; name another file", flag, path);
    return STATUS_OK;
}

int outputs_check(const char *job, const json_t *settings)
{
    static const char *const outputs[] = {"run", "out", "log", "scratch", "cache"};
    const json_t *models = json_object_get(settings, "model");
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        const char *path = field_text(settings, outputs[i]);
        if (!path)
            continue;
        TRY(path_check_outside_model(outputs[i], path, models));
        AUTO_FREE char *existing = path_nearest_existing(path);
        if (access(existing, W_OK) != 0)
            return REFUSE("--%s %s cannot be written: %m; choose another place", outputs[i], path);
    }
    const char *out = field_text(settings, "out");
    if (!text_equal(job, "trace"))
        return check_output_file(settings, out ? "out" : "log");
    AUTO_FREE char *sums = text_printf("%s/SHA256SUMS", out),
                   *records = text_printf("%s/trace.bin", out);
    if (has_record(out) || (file_exists(sums) && !file_exists(records)))
        return REFUSE("--out %s holds %s; name a folder of its own for the traces", out,
                      has_record(out) ? "a run" : "files with a SHA256SUMS");
    return STATUS_OK;
}

/* A new run removes and replaces its parts, so they must not be somebody's files. */
int outputs_check_new_run(const char *run)
{
    AUTO_FREE char *lock = text_printf("%s/lock", run),
                   *checkpoints = text_printf("%s/checkpoints", run);
    const bool interrupted_while_preparing = file_exists(lock) && !file_exists(checkpoints);
    for (size_t i = 0; i < COUNT_OF(PARTS_OF_RUN) && !interrupted_while_preparing; i++) {
        AUTO_FREE char *path = text_printf("%s/%s", run, PARTS_OF_RUN[i]);
        if (file_exists(path))
            return REFUSE("%s has no run.json, but holds '%s', which a run would replace; choose "
                          "another --run",
                          run, PARTS_OF_RUN[i]);
    }
    return STATUS_OK;
}
