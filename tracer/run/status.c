#include "tracer/run/status.h"

#include "proto/formats/versions.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"
#include "proto/util/quantity.h"
#include "tracer/run/curve.h"
#include "tracer/run/journal.h"
#include "tracer/run/liveness.h"
#include "tracer/run/results.h"

#include <math.h>
#include <stdio.h>

enum { FAILURE_LIMIT_BYTES = 1 << 16, FAILURE_LOG_LIMIT_BYTES = 1 << 24 };

static int load_saved(const struct job *job, json_t *status)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_STATUS);
    json_auto_t *saved = NULL;
    /* It is never synced, so a power cut can leave it empty. */
    if (file_load_json(path, &saved) != STATUS_OK)
        return STATUS_OK;
    TRY(format_check(path, field_size(saved, "format"), STATUS_FORMAT));
    json_object_update(status, saved);
    return STATUS_OK;
}

static const char *state_of(const json_t *status, bool tracer_lives, const struct job *job)
{
    const char *saved = field_text(status, "state");
    AUTO_FREE char *mark = run_path(job->folder, RUN_FINISHED);
    const bool has_ended =
        text_equal(saved, "finished") && field_size(status, "steps") >= job->layout.steps;
    if (has_ended || file_exists(mark))
        return "finished";
    if (tracer_lives)
        return text_equal(saved, "waiting") ? "waiting" : "alive";
    AUTO_FREE char *stop = run_path(job->folder, RUN_STOPPED);
    return run_is_locked(job->folder) ? "alive" : file_exists(stop) ? "stopped" : "dead";
}

static bool tracer_is_alive(const struct job *job)
{
    AUTO_FREE char *sockets = NULL;
    AUTO_CLOSE int counts = tracer_open_counts(job->folder, &sockets);
    return counts >= 0;
}

static void add_retries(json_t *line, uint64_t end, void *total)
{
    (void)end;
    *(size_t *)total += field_size(line, "read_retries");
}

static int add_results(const struct job *job, json_t *status)
{
    json_auto_t *results = NULL;
    TRY(results_load(job, &results));
    json_object_set(status, "variants", results);
    const json_t *first = json_array_get(results, 0);
    size_t steps_done = 0;
    for (size_t i = 0; i < json_array_size(results); i++)
        steps_done = size_max(steps_done, field_size(json_array_get(results, i), "steps"));
    field_set_size(status, "steps_done", steps_done);
    /* What was saved lags behind quick steps. */
    if (field_size(status, "step") < steps_done && !field_size(status, "fill_sweeps")) {
        field_set_size(status, "step", steps_done);
        field_set_real(status, "fraction", (double)steps_done / (double)job->layout.steps);
        json_object_set_new(status, "phase", json_null());
    }
    json_object_set(status, "loss", json_object_get(first, "loss"));

    size_t retries = 0;
    TRY(journal_visit(job->folder, RUN_TIMELINE_LOG, add_retries, &retries));
    field_set_size(status, "read_retries", size_max(retries, field_size(status, "read_retries")));
    return STATUS_OK;
}

static void add_failure(const struct job *job, json_t *status)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_FAILURE);
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;
    /* While the stages run it is empty, and only keeps room. */
    if (file_load(path, FAILURE_LIMIT_BYTES, &text, &bytes) == STATUS_OK && bytes)
        json_object_set_new(status, "failure", json_stringn(text, strcspn(text, "\n")));
}

static void add_earlier_failures(const struct job *job, json_t *status)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_FAILURES);
    AUTO_FREE char *text = NULL;
    size_t bytes = 0, count = 0;
    if (file_load(path, FAILURE_LOG_LIMIT_BYTES, &text, &bytes) != STATUS_OK)
        return;
    for (char *rest = NULL, *line = strtok_r(text, "\n", &rest); line;
         line = strtok_r(NULL, "\n", &rest), count++)
        json_object_set_new(status, "last_failure", json_string(line));
    field_set_size(status, "failures", count);
}

int status_gather(const struct job *job, json_t **status)
{
    *status = json_pack("{s:o?, s:n, s:i, s:n}", "run", json_string(job->folder), "state", "step",
                        0, "seconds_left");
    /* In this order, a run that ends meanwhile is not taken for dead. */
    const bool tracer_lives = tracer_is_alive(job);
    TRY(load_saved(job, *status));
    json_object_set_new(*status, "state", json_string(state_of(*status, tracer_lives, job)));
    field_set_size(*status, "steps", job->layout.steps);
    AUTO_FREE char *wish = run_path(job->folder, RUN_STOP_WANTED);
    json_object_set_new(*status, "stop_wanted",
                        json_boolean(status_is_live(*status) && file_exists(wish)));
    /* The last held-out sweep is numbered after the last step. */
    if (!field_size(*status, "fill_sweeps"))
        field_set_size(*status, "step",
                       size_min(field_size(*status, "step"), field_size(*status, "steps")));
    field_set_size(*status, "free_bytes", folder_free_bytes(job->folder));
    field_set_size(*status, "scratch_free_bytes", folder_free_bytes(job->scratch));
    add_failure(job, *status);
    add_earlier_failures(job, *status);
    return add_results(job, *status);
}

static struct quantity bytes_of(const json_t *status, const char *key)
{
    return quantity_bytes(field_real(status, key));
}

static struct quantity time_since(const json_t *object, const char *key)
{
    return quantity_seconds(fmax(clock_calendar() - field_real(object, key), 0));
}

static double number_in(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? field_real(object, key) : NAN;
}

static void print_rewards(const char *which, const json_t *rewards)
{
    if (!rewards)
        return;
    AUTO_FREE char *text =
        rewards_describe(number_in(rewards, "chosen"), number_in(rewards, "rejected"),
                         number_in(rewards, "accuracy"));
    printf("%-10s %s: %s\n", "", which, text);
}

static int print_variants(const struct job *job, const json_t *variants)
{
    enum { HEADING_COLUMNS = 11 };
    size_t index;
    const json_t *variant;
    json_array_foreach (variants, index, variant) {
        AUTO_FREE char *text = result_describe(variant);
        output_printf(stdout, "%-10s %s\n",
                      json_array_size(variants) > 1 ? field_text(variant, "name") : "loss", text);
        print_rewards("last step", json_object_get(variant, "rewards"));
        print_rewards("held out", json_object_get(variant, "held_out_rewards"));
        TRY(curve_print(job, index, HEADING_COLUMNS));
    }
    return STATUS_OK;
}

static void print_position(const json_t *status, const char *unit)
{
    const char *phase = field_text(status, "phase");
    const size_t sweeps = field_size(status, "fill_sweeps"),
                 steps = sweeps ? sweeps : field_size(status, "steps");
    printf("%-10s %s%zu of %zu", sweeps ? "cache" : unit, sweeps ? "filling, sweep " : "",
           size_min(field_size(status, "step"), steps), steps);
    if (text_equal(phase, "head"))
        printf(", after the head");
    else if (phase)
        output_printf(stdout, ", after %s layer %zu", phase, field_size(status, "layer"));
    printf(" (%.0f%%)\n", 100 * field_real(status, "fraction"));
    if (json_is_number(json_object_get(status, "seconds_left")))
        printf("%-10s %s, at the pace of the last layers\n", "time left",
               quantity_seconds(field_real(status, "seconds_left")).text);
    if (json_object_get(status, "advanced"))
        printf("%-10s %s ago\n", "progress", time_since(status, "advanced").text);
}

static void print_trouble(const json_t *status)
{
    const json_t *notice = json_object_get(status, "notice");
    if (field_text(notice, "text"))
        output_printf(stdout, "%-10s %s ago: %s\n", "notice", time_since(notice, "time").text,
                      field_text(notice, "text"));
    if (field_text(status, "failure"))
        output_printf(stdout, "%-10s %s\n", "failure", field_text(status, "failure"));
    else if (field_text(status, "last_failure"))
        output_printf(stdout, "%-10s %zu so far, the last at %s\n", "failures",
                      field_size(status, "failures"), field_text(status, "last_failure"));
}

bool status_has_halted(const json_t *status)
{
    const char *state = field_text(status, "state");
    return text_equal(state, "stopped") || text_equal(state, "dead");
}

bool status_is_live(const json_t *status)
{
    const char *state = field_text(status, "state");
    return text_equal(state, "alive") || text_equal(state, "waiting");
}

int status_print(const struct job *job, const json_t *status)
{
    const char *state = field_text(status, "state");
    output_printf(stdout, "%-10s %s\n", "run", field_text(status, "run"));
    printf("%-10s %s\n", "state", field_text(status, "state"));
    if (status_has_halted(status))
        printf("%-10s 'lazylora resume' goes on from here\n", "");
    if (field_true(status, "stop_wanted"))
        printf("%-10s it will stop when this step is saved\n", "");
    if (!text_equal(state, "finished"))
        print_position(status, job->kind == JOB_TRACE ? "sweep" : "step");
    TRY(print_variants(job, json_object_get(status, "variants")));
    printf("%-10s %s/s, %zu retries\n", "disk", bytes_of(status, "read_bytes_per_second").text,
           field_size(status, "read_retries"));
    printf("%-10s %s, peak %s\n", "memory", bytes_of(status, "memory_bytes").text,
           bytes_of(status, "peak_memory_bytes").text);
    printf("%-10s %s for the run, %s for scratch\n", "free space",
           bytes_of(status, "free_bytes").text, bytes_of(status, "scratch_free_bytes").text);
    print_trouble(status);
    return STATUS_OK;
}
