#include "tracer/report/gather.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "tracer/report/routing.h"
#include "tracer/report/verdicts.h"
#include "tracer/run/journal.h"
#include "tracer/run/results.h"
#include "tracer/run/scrub.h"
#include "tracer/run/status.h"

enum { GRADIENT_STEPS = 400, NOTICES_SHOWN = 50 };

/* Which lines of a journal to keep. */
struct selection {
    json_t *lines;
    size_t adapter, step, stride;
};

bool folder_is_run(const char *folder)
{
    AUTO_FREE char *run = run_path(folder, RUN_RECORD);
    return file_exists(run);
}

/* {"loss": [...], ...} takes a fraction of the room of the lines. */
static void add_to_columns(json_t *line, uint64_t end, void *columns)
{
    (void)end;
    const char *key;
    json_t *column;
    json_object_foreach (columns, key, column)
        if (json_array_append(column, json_object_get(line, key)) != 0)
            json_array_append_new(column, json_null());
}

static void select_every(json_t *line, uint64_t end, void *context)
{
    (void)end;
    struct selection *selection = context;
    if (field_size(line, "adapter") == selection->adapter &&
        field_size(line, "step") % selection->stride == 0)
        json_array_append(selection->lines, line);
}

static void select_step(json_t *line, uint64_t end, void *context)
{
    (void)end;
    struct selection *selection = context;
    if (field_size(line, "step") == selection->step)
        json_array_append(selection->lines, line);
}

static int add_histories(const struct job *job, size_t adapter, json_t *variant)
{
    AUTO_FREE char *folder = job_adapter_home(job, adapter);
    json_t *metrics =
        json_pack("{s:[], s:[], s:[], s:[], s:[], s:[], s:[], s:[]}", "step", "loss", "lr",
                  "grad_norm", "tokens", "seconds", "disk_busy", "compute_busy");
    if (json_object_get(variant, "rewards"))
        json_object_update_new(metrics,
                               json_pack("{s:[], s:[], s:[], s:[]}", "reward_chosen",
                                         "reward_rejected", "reward_margin", "reward_accuracy"));
    struct selection evaluations = {json_array(), adapter, .stride = 1};
    struct selection gradients = {json_array(), adapter,
                                  .stride = 1 + field_size(variant, "steps") / GRADIENT_STEPS};
    json_object_update_new(variant, json_pack("{s:o, s:o, s:o}", "metrics", metrics, "evaluations",
                                              evaluations.lines, "gradients", gradients.lines));
    TRY(journal_visit(folder, RUN_METRICS, add_to_columns, metrics));
    TRY(journal_visit(job->folder, RUN_HELD_OUT, select_every, &evaluations));
    return journal_visit(job->folder, RUN_GRADIENTS_LOG, select_every, &gradients);
}

static int describe_run(const struct job *job, json_t *runs)
{
    json_auto_t *run = NULL;
    TRY(status_gather(job, &run));
    json_array_append(runs, run);
    json_object_set_new(run, "name", json_string(basename(job->folder)));
    json_object_set_new(run, "protocol", verdicts_of_run(job));
    for (size_t i = 0; i < job->adapter_count; i++)
        TRY(add_histories(job, i, json_array_get(json_object_get(run, "variants"), i)));

    struct selection timeline = {json_array(), .step = size_max(field_size(run, "steps_done"), 1)};
    json_object_set_new(run, "timeline", timeline.lines);
    TRY(journal_visit(job->folder, RUN_TIMELINE_LOG, select_step, &timeline));
    json_auto_t *notices = NULL;
    TRY(journal_load(job->folder, RUN_NOTICES_LOG, &notices));
    while (json_array_size(notices) > NOTICES_SHOWN)
        json_array_remove(notices, 0);
    json_object_set(run, "notices", notices);
    return STATUS_OK;
}

/* A run that was traced, and is reported alone, shows its last step's routing. */
static int find_last_trace(const struct job *job, const json_t *run, json_t *traces)
{
    AUTO_FREE char *folder = run_trace_path(job->folder, field_size(run, "steps_done"));
    return file_exists(folder) ? trace_find(folder, traces) : STATUS_OK;
}

/* `traces` is NULL unless the run is alone. */
static int add_run(const char *folder, json_t *runs, json_t *traces)
{
    AUTO_JOB struct job job = {0};
    TRY(job_open(folder, &job));
    TRY(describe_run(&job, runs));
    json_t *run = json_array_get(runs, json_array_size(runs) - 1);
    json_auto_t *record = job_to_json(&job), *paths = scrub_known_paths(record);
    scrub_strings(run, paths);
    return traces ? find_last_trace(&job, run, traces) : STATUS_OK;
}

int report_gather(struct text_list folders, const struct analysis_options *options, json_t **data)
{
    json_t *runs = json_array();
    json_auto_t *traces = json_array();
    *data = json_pack("{s:s, s:o}", "version", LAZYLORA_VERSION, "runs", runs);
    for (size_t i = 0; i < folders.count; i++) {
        const char *folder = folders.at[i];
        TRY(folder_is_run(folder) ? add_run(folder, runs, folders.count == 1 ? traces : NULL)
                                  : trace_find(folder, traces));
    }
    return json_array_size(traces) ? report_add_study(traces, options, *data) : STATUS_OK;
}
