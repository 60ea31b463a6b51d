#include "tracer/run/results.h"

#include "proto/run/recipe.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "tracer/run/journal.h"

#include <math.h>

enum { RECENT_STEPS = 24, CLOSING_STEPS = 5 };

static void take_rewards(json_t *line, json_t *result, const char *name)
{
    if (!json_object_get(line, "reward_accuracy"))
        return;
    json_t *rewards = json_object(), *value = NULL;
    const char *key = NULL;
    json_object_foreach (line, key, value)
        if (strncmp(key, "reward_", strlen("reward_")) == 0)
            json_object_set(rewards, key + strlen("reward_"), value);
    json_object_set_new(result, name, rewards);
}

static void take_step(json_t *line, uint64_t end, void *result)
{
    (void)end;
    take_rewards(line, result, "rewards");
    json_t *recent = json_object_get(result, "recent_losses");
    json_object_set(result, "steps", json_object_get(line, "step"));
    json_object_set(result, "loss", json_object_get(line, "loss"));
    if (field_size(line, "step") == 1)
        json_object_set(result, "first_loss", json_object_get(line, "loss"));
    json_array_append(recent, json_object_get(line, "loss"));
    if (json_array_size(recent) > RECENT_STEPS)
        json_array_remove(recent, 0);
}

/* A loss that was not finite is null. */
static double loss_at(const json_t *object, const char *key)
{
    return json_is_number(json_object_get(object, key)) ? field_real(object, key) : INFINITY;
}

static void take_evaluation(json_t *line, uint64_t end, void *results)
{
    (void)end;
    json_t *result = json_array_get(results, field_size(line, "adapter"));
    json_t *loss = json_object_get(line, "loss");
    json_object_set(result, field_size(line, "step") ? "held_out_after" : "held_out_before", loss);
    take_rewards(line, result, "held_out_rewards");
    const char *name = NULL, *when = field_size(line, "step") ? "after" : "before";
    json_t *figures = NULL;
    json_object_foreach (json_object_get(line, "files"), name, figures) {
        json_auto_t *update = json_pack("{s:{s:{s:O?}}}", "held_out_files", name, when,
                                        json_object_get(figures, "loss"));
        json_object_update_recursive(result, update);
    }
    if (loss_at(line, "loss") < loss_at(result, "held_out_best")) {
        json_object_set(result, "held_out_best", loss);
        json_object_set(result, "best_step", json_object_get(line, "step"));
    }
}

/* Batches differ, so one step's loss is not enough. The first is the untrained adapter's. */
static double closing_loss(const json_t *result)
{
    const json_t *recent = json_object_get(result, "recent_losses");
    const size_t known = json_array_size(recent), count = size_min(CLOSING_STEPS, known / 2);
    double sum = 0;
    for (size_t i = known - count; i < known; i++)
        sum += json_number_value(json_array_get(recent, i));
    return count ? sum / (double)count : NAN;
}

/* The caller frees. */
static char *describe_setback(const json_t *result)
{
    const bool has_risen = field_true(result, "worse_than_start");
    const size_t best_step = field_size(result, "best_step");
    if (field_true(result, "worse_than_best") && best_step)
        return text_printf(
            "worse than %sat its best, step %zu with %.4f, whose adapter is in best/",
            has_risen ? "it began, and than " : "", best_step, field_real(result, "held_out_best"));
    if (!has_risen)
        return NULL;
    if (json_object_get(result, "held_out_after"))
        return text_printf("worse than it began, and no measured step was better than the start");
    return text_printf("worse than it began: the training loss went from %.4f to %.4f over the "
                       "last steps",
                       field_real(result, "first_loss"), closing_loss(result));
}

/* A few batches differ by as much as a run learns, and measured steps have had a better check. */
static void assess_outcome(json_t *result, const struct job *job)
{
    const bool measured = json_object_get(result, "held_out_after") != NULL;
    const double now = loss_at(result, "held_out_after");
    const bool has_risen = measured ? now > loss_at(result, "held_out_before")
                                    : !layout_measures_steps(&job->layout) &&
                                          closing_loss(result) > loss_at(result, "first_loss");
    json_object_set_new(result, "worse_than_start", json_boolean(has_risen));
    json_object_set_new(result, "worse_than_best",
                        json_boolean(measured && now > loss_at(result, "held_out_best")));
    AUTO_FREE char *stalled = run_path(job->folder, RUN_STALLED);
    json_object_set_new(result, "ended_early", json_boolean(file_exists(stalled)));
    AUTO_FREE char *setback = describe_setback(result);
    json_object_set_new(result, "setback", setback ? json_string(setback) : json_null());
}

int results_load(const struct job *job, json_t **results)
{
    *results = json_array();
    for (size_t i = 0; i < job->adapter_count; i++) {
        AUTO_FREE char *folder = job_adapter_home(job, i);
        const char *name = job->adapters[i].name;
        json_t *result =
            json_pack("{s:s, s:o?, s:i, s:n, s:[]}", "name", name ? name : "", "adapter",
                      json_sprintf("%s/adapter", folder), "steps", 0, "loss", "recent_losses");
        json_array_append_new(*results, result);
        TRY(journal_visit(folder, RUN_METRICS, take_step, result));
    }
    TRY(journal_visit(job->folder, RUN_HELD_OUT, take_evaluation, *results));
    for (size_t i = 0; i < job->adapter_count; i++)
        assess_outcome(json_array_get(*results, i), job);
    return STATUS_OK;
}

/* The caller frees. */
static char *describe_files(const json_t *result)
{
    char *text = text_printf("%s", "");
    const char *name = NULL;
    json_t *losses = NULL;
    json_object_foreach (json_object_get(result, "held_out_files"), name, losses) {
        AUTO_FREE char *so_far = text;
        text = text_printf("%s, %s %.4f to %.4f", so_far, name, loss_at(losses, "before"),
                           loss_at(losses, "after"));
    }
    return text;
}

static char *describe_held_out(const json_t *result)
{
    AUTO_FREE char *files = describe_files(result);
    const json_t *before = json_object_get(result, "held_out_before");
    const json_t *after = json_object_get(result, "held_out_after");
    if (before && after)
        return text_printf("; held-out loss %.4f before, %.4f after%s", json_number_value(before),
                           json_number_value(after), files);
    if (before || after)
        return text_printf("; held-out loss %.4f %s", json_number_value(before ? before : after),
                           before ? "before" : "after");
    return NULL;
}

char *rewards_describe(double chosen, double rejected, double accuracy)
{
    /* A batch of labelled rows may lack one side. */
    AUTO_FREE char *wanted = isnan(chosen) ? NULL : text_printf(" %+.4f chosen,", chosen),
                   *unwanted = isnan(rejected) ? NULL : text_printf(" %+.4f rejected,", rejected),
                   *margin =
                       wanted && unwanted ? text_printf(" margin %+.4f,", chosen - rejected) : NULL;
    return text_printf("rewards%s%s%s %.1f%% ranked rightly", wanted ? wanted : "",
                       unwanted ? unwanted : "", margin ? margin : "", 100 * accuracy);
}

char *result_describe(const json_t *result)
{
    const size_t steps = field_size(result, "steps");
    AUTO_FREE char *held_out = describe_held_out(result);
    if (!steps)
        return text_printf("no step yet%s", held_out ? held_out : "");
    const char *setback = field_text(result, "setback");
    return text_printf("%zu step%s%s, last loss %.4f%s%s%s", steps, steps == 1 ? "" : "s",
                       field_true(result, "ended_early") ? " (ended by --patience)" : "",
                       field_real(result, "loss"), held_out ? held_out : "", setback ? "; " : "",
                       setback ? setback : "");
}
