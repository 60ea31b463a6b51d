#include "optim/export/export.h"
#include "proto/cli/command.h"
#include "proto/run/job.h"
#include "proto/run/ownership.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct command_spec COMMAND = {
    "lazylora export", "Writes an adapter in the form that another tool loads.",
    "lazylora export --adapter my-run --format gguf --out for-llama.cpp",
    .flags = export_flags_table};

static int start_describing(const struct export_flags *settings, int output, pid_t *child)
{
    const struct text_list folders = settings->model;
    AUTO_FREE const char **words = allocate(folders.count + 4, sizeof *words);
    size_t count = 0;
    words[count++] = "lazylora-shape";
    if (text_equal(settings->format, "merged"))
        words[count++] = "--check";
    words[count++] = "--model";
    for (size_t i = 0; i < folders.count; i++)
        words[count++] = folders.at[i];

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    errno = posix_spawnp(child, words[0], &actions, NULL, (char *const *)words, environ);
    const int status =
        errno ? FAIL("cannot start %s: %m; run this as 'lazylora export'", words[0]) : STATUS_OK;
    posix_spawn_file_actions_destroy(&actions);
    return status;
}

/* Only the reader understands config.json, so its program describes the model. */
static int describe_model(const struct export_flags *settings, json_t **description)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL("cannot open a pipe: %m");
    AUTO_CLOSE int input = ends[0];
    pid_t child = 0;
    const int started = start_describing(settings, ends[1], &child);
    close(ends[1]);
    TRY(started);
    *description = json_loadfd(input, 0, NULL);
    int ending = 0;
    if (waitpid(child, &ending, 0) < 0 || !WIFEXITED(ending))
        return FAIL("lazylora-shape was stopped before it described the model");
    if (WEXITSTATUS(ending) == STATUS_OK)
        return STATUS_OK;
    error_set("%s", ""); /* it has said why */
    return WEXITSTATUS(ending);
}

/* The run's comes before $LAZYLORA_MODEL_DIR, while it is there. */
static int take_model_of_run(struct export_flags *settings)
{
    AUTO_FREE char *record = run_path(settings->adapter, RUN_RECORD);
    AUTO_FREE char *folder = file_exists(record) ? text_printf("%s", settings->adapter)
                                                 : ownership_run_of(settings->adapter);
    if (!folder)
        return REFUSE("--model DIR is required, since %s is not in a run", settings->adapter);
    AUTO_JOB struct job run = {0};
    TRY(job_open(folder, &run));
    if (!job_model_is_there(&run))
        return REFUSE("the model of %s is no longer where it was; give --model", folder);
    settings->model = run.settings.model;
    return STATUS_OK;
}

static int run(struct export_flags *settings)
{
    const int found = settings->given.model ? STATUS_OK : take_model_of_run(settings);
    if (!settings->model.count)
        return found;
    json_auto_t *description = NULL;
    TRY(describe_model(settings, &description));
    struct shape shape;
    TRY(shape_from_json(description, &shape));
    return export_adapter(settings, &shape, field_text(description, "fingerprint"));
}

COMMAND_MAIN(COMMAND, export_flags, run)
