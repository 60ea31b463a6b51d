#include "pipelines/configure/from_run.h"

#include "proto/formats/adapter_seal.h"
#include "proto/run/checkpoints.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

enum { ADAPTER_DEPTH = 3 /* RUN/variants/NAME/adapter */ };

const char *path_as_typed(const struct command_line *line, const char *path)
{
    for (int i = 1; i < line->argc; i++) {
        const char *word = line->argv[i];
        word = strncmp(word, "--", 2) == 0 && strchr(word, '=') ? strchr(word, '=') + 1 : word;
        AUTO_FREE char *absolute = path_absolute(word);
        if (text_equal(absolute, path))
            return word;
    }
    return path;
}

static bool holds(const char *folder, enum run_part part)
{
    AUTO_FREE char *path = run_path(folder, part);
    return file_exists(path);
}

/* Its checkpoints may have been removed to make room. */
static bool is_run(const char *folder)
{
    return holds(folder, RUN_RECORD) && (holds(folder, RUN_CHECKPOINTS) ||
                                         holds(folder, RUN_ADAPTER) || holds(folder, RUN_VARIANTS));
}

char *run_around(const char *adapter)
{
    AUTO_FREE char *folder = adapter ? realpath(adapter, NULL) : NULL;
    for (int depth = 0; folder && depth <= ADAPTER_DEPTH && strchr(folder, '/'); depth++) {
        if (is_run(folder))
            return text_printf("%s", folder);
        *strrchr(folder, '/') = '\0';
    }
    return NULL;
}

static void append(struct text_list *list, const char *text)
{
    AUTO_FREE const char **longer = allocate(list->count + 1, sizeof *longer);
    for (size_t i = 0; i < list->count; i++)
        longer[i] = list->at[i];
    longer[list->count] = intern_text(text);
    *list = intern_texts(longer, list->count + 1);
}

/* `variant` and `stage` may each be NULL. */
static void add_adapter(struct settings *settings, const char *folder, const char *variant,
                        const char *stage)
{
    AUTO_FREE char *name = text_printf("%s%s%s", variant ? variant : "",
                                       variant && stage ? " " : "", stage ? stage : "");
    append(&settings->adapters, folder);
    append(&settings->adapter_names, name);
}

static void add_checkpoints(const struct job *run, size_t index, struct settings *settings)
{
    const char *variant = run->adapters[index].name;
    AUTO_FREE char *home = job_adapter_home(run, index), *best = run_path(home, RUN_BEST),
                   *record_path = run_path(home, RUN_BEST_RECORD),
                   *best_model = text_printf("%s/" ADAPTER_MODEL_NAME, best);
    json_auto_t *record = NULL;
    const size_t best_step =
        file_load_json(record_path, &record) == STATUS_OK ? field_size(record, "step") : 0;
    AUTO_FREE size_t *steps = NULL;
    const size_t count = checkpoints_list(run->folder, "", &steps);
    if (best_step && !size_list_has((struct size_list){count, steps}, best_step)) {
        AUTO_FREE char *stage = text_printf("step %zu (best/)", best_step);
        add_adapter(settings, best, variant, stage);
    } else if (!json_is_integer(json_object_get(record, "step")) && file_exists(best_model)) {
        add_adapter(settings, best, variant, "best/"); /* a kill can come before the record */
    }
    for (size_t i = count; i-- > 0;) {
        AUTO_FREE char *step = run_checkpoint_path(run->folder, steps[i]),
                       *folder =
                           text_printf("%s%s%s", step, variant ? "/" : "", variant ? variant : ""),
                       *stage = text_printf("step %zu", steps[i]);
        if (steps[i] && steps[i] <= run->adapters[index].steps)
            add_adapter(settings, folder, variant, stage);
    }
}

static int add_adapters_of_run(struct settings *settings)
{
    const char *folder = settings->run;
    if (!settings->checkpoints && !holds(folder, RUN_VARIANTS)) {
        /* Given the run itself, the adapter's reader says why it has none. */
        AUTO_FREE char *own = run_path(folder, RUN_ADAPTER);
        add_adapter(settings, file_exists(own) ? own : folder, NULL, "adapter");
        return STATUS_OK;
    }
    AUTO_JOB struct job run = {0};
    TRY(job_open(folder, &run));
    for (size_t i = 0; i < run.adapter_count; i++) {
        AUTO_FREE char *home = job_adapter_home(&run, i), *newest = run_path(home, RUN_ADAPTER);
        if (settings->checkpoints)
            add_checkpoints(&run, i, settings);
        else
            add_adapter(settings, newest, run.adapters[i].name, NULL);
    }
    return settings->adapters.count
               ? STATUS_OK
               : REFUSE("%s has no checkpoint of a step; leave out --checkpoints", folder);
}

static int find_runs(struct settings *settings)
{
    const char *run = settings->run;
    bool all_have_one = true;
    for (size_t i = 0; i < settings->adapters.count; i++) {
        const char *adapter = settings->adapters.at[i];
        AUTO_FREE char *home = run_around(adapter);
        if (run && home && !path_lies_within(home, run))
            return REFUSE("--adapter %s belongs to the run %s, and would be credited to %s; leave "
                          "out --run",
                          adapter, home, run);
        const char *own = run ? run : home;
        bool is_new = own;
        for (size_t known = 0; known < settings->adapter_runs.count; known++)
            is_new &= !text_equal(settings->adapter_runs.at[known], own);
        if (is_new)
            append(&settings->adapter_runs, own);
        all_have_one &= own != NULL;
    }
    if (all_have_one && settings->adapter_runs.count == 1)
        settings->adapter_run = settings->adapter_runs.at[0];
    return STATUS_OK;
}

/* The run's comes before $LAZYLORA_MODEL_DIR, while it is there. */
static int find_model(struct settings *settings)
{
    if (settings->given.model || !settings->adapter_runs.count)
        return settings->model.count
                   ? STATUS_OK
                   : REFUSE("--model DIR is required, or a --run that knows where it is");
    AUTO_JOB struct job run = {0};
    const int status = job_open(settings->adapter_runs.at[0], &run);
    const struct settings *stored = &run.settings;
    const bool is_there = job_model_is_there(&run);
    if (!is_there && settings->model.count)
        return STATUS_OK;
    TRY(status);
    if (!is_there)
        return REFUSE("the model of %s was in %s, which is not there; mount its disk, or give "
                      "--model DIR",
                      run.folder, stored->model.count ? stored->model.at[0] : "a folder");
    settings->model = stored->model;
    settings->repositories = (struct text_list){0};
    if (!settings->given.trunk && stored->trunk && file_exists(stored->trunk))
        settings->trunk = stored->trunk;
    return STATUS_OK;
}

int from_run_take_adapters(const struct command_line *line, struct settings *settings)
{
    if (settings->run && !is_run(settings->run))
        return REFUSE("%s is not a run that has trained; check --run", settings->run);
    if (settings->adapter)
        append(&settings->adapters, settings->adapter);
    if (settings->checkpoints && (!settings->run || settings->adapters.count))
        return REFUSE(
            "--checkpoints takes the adapters from a run; give --run DIR, and no --adapter");
    for (size_t i = 0; i < size_min(settings->adapters.count, ADAPTER_LIMIT); i++) {
        const char *path = settings->adapters.at[i];
        for (size_t earlier = 0; earlier < i; earlier++)
            if (text_equal(path, settings->adapters.at[earlier]))
                return REFUSE("--adapter %s is given twice; leave one out", path);
        append(&settings->adapter_names, path_as_typed(line, path));
    }
    if (settings->run && !settings->adapters.count)
        TRY(add_adapters_of_run(settings));
    if (settings->adapters.count > ADAPTER_LIMIT)
        return REFUSE("that makes %zu adapters, over the limit of %d; name some with --adapter",
                      settings->adapters.count, ADAPTER_LIMIT);
    settings->adapter = settings->adapters.count ? settings->adapters.at[0] : NULL;
    TRY(find_runs(settings));
    return find_model(settings);
}

int from_run_take_held_out(struct settings *settings)
{
    AUTO_JOB struct job run = {0};
    if (settings->adapter_run)
        TRY(job_open(settings->adapter_run, &run));
    if (!run.settings.eval_data.count && !run.rows_set_aside)
        return REFUSE("--data FILE or --protocol FILE is required%s; see 'lazylora eval --help'",
                      settings->adapter_run ? ", since the run has no held-out data" : "");
    const char *idle = run.rows_set_aside ? settings_first_given(settings, FOR_PROTOCOL) : NULL;
    if (idle)
        return REFUSE("the rows that the run set aside are tokens already; leave out --%s", idle);
    for (size_t i = 0; i < run.settings.eval_data.count; i++)
        if (text_equal(run.settings.eval_data.at[i], "-"))
            return REFUSE("the run read its held-out data from standard input; give it to --data");
    struct settings merged = run.settings;
    settings_overlay(settings, &merged);
    settings->data = run.settings.eval_data;
    settings->dataset = merged.dataset;
    settings->max_length = merged.max_length;
    settings->given.max_length = merged.given.max_length;
    return STATUS_OK;
}
