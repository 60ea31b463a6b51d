#include "tracer/run/results.h"

#include "proto/base.h"
#include "tracer/run/journal.h"

enum { RECENT_STEPS = 24 };

char *step_trace_folder(const char *run, size_t step)
{
    return text_printf("%s/traces/step-%06zu", run, step);
}

static void take_step(json_t *line, uint64_t end, void *result)
{
    (void)end;
    json_t *recent = json_object_get(result, "recent_losses");
    json_object_set(result, "steps", json_object_get(line, "step"));
    json_object_set(result, "loss", json_object_get(line, "loss"));
    json_array_append(recent, json_object_get(line, "loss"));
    if (json_array_size(recent) > RECENT_STEPS)
        json_array_remove(recent, 0);
}

static void take_evaluation(json_t *line, uint64_t end, void *results)
{
    (void)end;
    json_object_set(json_array_get(results, field_size(line, "adapter")),
                    field_size(line, "step") ? "held_out_after" : "held_out_before",
                    json_object_get(line, "loss"));
}

int results_load(const struct job *job, json_t **results)
{
    *results = json_array();
    for (size_t i = 0; i < job->adapter_count; i++) {
        AUTO_FREE char *folder = job_adapter_home(job, i);
        const char *name = job_variant_name(job, i);
        json_t *result =
            json_pack("{s:s, s:o?, s:i, s:n, s:[]}", "name", name ? name : "", "adapter",
                      json_sprintf("%s/adapter", folder), "steps", 0, "loss", "recent_losses");
        json_array_append_new(*results, result);
        TRY(journal_visit(folder, METRICS_FILE, take_step, result));
    }
    return journal_visit(job->folder, EVALUATIONS_FILE, take_evaluation, *results);
}

static char *describe_held_out(const json_t *result)
{
    const json_t *before = json_object_get(result, "held_out_before");
    const json_t *after = json_object_get(result, "held_out_after");
    if (before && after)
        return text_printf("; held-out loss %.4f before, %.4f after", json_number_value(before),
                           json_number_value(after));
    if (before || after)
        return text_printf("; held-out loss %.4f %s", json_number_value(before ? before : after),
                           before ? "before" : "after");
    return NULL;
}

char *result_describe(const json_t *result)
{
    const size_t steps = field_size(result, "steps");
    AUTO_FREE char *held_out = describe_held_out(result);
    if (!steps)
        return text_printf("no step yet%s", held_out ? held_out : "");
    return text_printf("%zu step%s, last loss %.4f%s", steps, steps == 1 ? "" : "s",
                       field_real(result, "loss"), held_out ? held_out : "");
}
