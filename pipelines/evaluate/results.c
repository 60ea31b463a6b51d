#include "pipelines/evaluate/results.h"

#include "pipelines/evaluate/admission.h"
#include "pipelines/evaluate/pruning.h"
#include "pipelines/evaluate/verdict.h"
#include "proto/formats/versions.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

static json_t *or_null(json_t *value)
{
    return value ? value : json_null();
}

/* Contender 0 is the base, and has a line of its own only if it is alone. */
static void add_contender(const struct job *job, const json_t *contenders, size_t index,
                          json_t *line)
{
    const json_t *own = index ? json_array_get(contenders, index) : NULL,
                 *differences = json_object_get(own, "differences");
    json_object_set(line, "base", json_object_get(json_array_get(contenders, 0), "measures"));
    json_object_set(line, "adapter", or_null(json_object_get(own, "measures")));
    json_object_set(line, "difference", or_null(json_array_get(differences, 0)));
    json_object_update_new(line, json_pack("{s:s?, s:s?}", "adapter_path",
                                           index ? job->adapters[index - 1].source : NULL,
                                           "adapter_fingerprint",
                                           index ? job->adapters[index - 1].fingerprint : NULL));
    const struct text_list names = job->settings.adapter_names;
    if (names.count < 2)
        return;
    json_t *against = json_object();
    for (size_t other = 1; other <= names.count; other++)
        if (other != index)
            json_object_set(against, names.at[other - 1], json_array_get(differences, other));
    json_object_update_new(
        line, json_pack("{s:s, s:o}", "name", names.at[index - 1], "against", against));
}

static json_t *describe_line(const struct job *job, const json_t *measured, size_t file,
                             size_t contender)
{
    const struct job_dataset *facts = &job->datasets[file];
    json_t *result = json_array_get(json_object_get(measured, "files"), file);
    json_t *line = json_pack("{s:s}", "file", job->settings.names.at[file]);
    json_object_update(line, result);
    json_object_del(line, "contenders");
    add_contender(job, json_object_get(result, "contenders"), contender, line);
    pruning_describe(job, json_object_get(result, "contenders"), line);
    json_object_set_new(line, "fingerprint", or_null(json_string(facts->fingerprint)));
    field_set_size(line, "rows_cut", facts->rows_cut);
    field_set_size(line, "rows_dropped", facts->rows_dropped);
    field_set_size(line, "rows_skipped", facts->rows_skipped);
    json_object_set_new(line, "reached_max_tokens", json_boolean(facts->reached_max_tokens));
    if (facts->share_in_training.is_known)
        field_set_real(line, "share_in_training", facts->share_in_training.value);
    json_object_set(line, "sweeps", json_object_get(measured, "sweeps"));
    json_object_set(line, "bytes_read", json_object_get(measured, "bytes_read"));
    return line;
}

/* Each file's lines follow one another. */
static size_t lines_per_file(const struct job *job)
{
    return size_max(1, job->adapter_count);
}

static json_t *file_lines(const struct job *job, const json_t *measured)
{
    const size_t first = job->adapter_count > 0;
    json_t *lines = json_array();
    for (size_t file = 0; file < size_min(job->dataset_count, job->settings.names.count); file++)
        for (size_t i = 0; i < lines_per_file(job); i++)
            json_array_append_new(lines, describe_line(job, measured, file, first + i));
    return lines;
}

/* Each also goes into its file's line. */
static json_t *find_verdicts(const struct job_protocol *protocol, const json_t *lines)
{
    json_t *verdicts = json_array();
    for (size_t i = 0; i < protocol->criterion_count; i++) {
        const struct protocol_criterion *criterion = &protocol->criteria[i];
        json_t *line = json_array_get(lines, criterion->text);
        json_t *verdict = verdict_of(criterion, line);
        if (!json_object_get(line, "verdicts"))
            json_object_set_new(line, "verdicts", json_array());
        json_array_append(json_object_get(line, "verdicts"), verdict);
        json_array_append_new(verdicts, verdict);
    }
    return verdicts;
}

static void print_model(const json_t *line, const char *model)
{
    static const char *const METRICS[] = {"loss", "perplexity", "bits_per_byte", "top1"};
    const json_t *measures = json_object_get(line, model);
    printf("  %-8s", model);
    for (size_t i = 0; i < COUNT_OF(METRICS); i++)
        if (json_is_number(json_object_get(measures, METRICS[i])))
            printf("  %s %.4f", METRICS[i], field_real(measures, METRICS[i]));
    putchar('\n');
    const json_t *preferences = json_object_get(measures, "preferences");
    const char *kind = field_text(preferences, "kind");
    /* The base is its own reference. */
    if (kind && !(loss_has_reference(loss_named(kind)) && text_equal(model, "base")))
        printf("  %-8s  %s loss %.4f  rewards %+.4f chosen, %+.4f rejected  margin %+.4f  %.1f%% "
               "ranked rightly\n",
               "", kind, field_real(preferences, "loss"), field_real(preferences, "reward_chosen"),
               field_real(preferences, "reward_rejected"), field_real(preferences, "reward_margin"),
               100 * field_real(preferences, "reward_accuracy"));
}

static void print_difference(const char *title, const json_t *difference)
{
    double low = 0, high = 0;
    printf("  %-8s  loss %+.4f", title, field_real(difference, "loss"));
    if (json_unpack(json_object_get(difference, "loss_interval"), "[F, F]", &low, &high) == 0)
        printf(", 95%% interval %+.4f to %+.4f\n", low, high);
    else
        puts(", from too few tokens for an interval");
}

static void print_base(const json_t *line)
{
    output_printf(stdout, "%s: %zu tokens with loss\n", field_text(line, "file"),
                  field_size(line, "label_tokens"));
    if (field_size(line, "rows_cut") + field_size(line, "rows_dropped") > 0)
        printf("  of the rows over --max-length, %zu were cut and %zu left out\n",
               field_size(line, "rows_cut"), field_size(line, "rows_dropped"));
    if (field_real(line, "share_in_training") > 0)
        printf("  %.3g%% of it is in the training data, which flatters the adapter\n",
               100 * field_real(line, "share_in_training"));
    print_model(line, "base");
}

static double adapted_loss(const json_t *line)
{
    return field_real(json_object_get(line, "adapter"), "loss");
}

/* Of the `count` lines from `first`. */
static void print_file(const json_t *lines, size_t first, size_t count)
{
    const json_t *best = json_array_get(lines, first);
    print_base(best);
    for (size_t i = first; i < first + count; i++)
        if (adapted_loss(json_array_get(lines, i)) < adapted_loss(best))
            best = json_array_get(lines, i);
    for (size_t i = first; i < first + count; i++) {
        const json_t *line = json_array_get(lines, i),
                     *difference = json_object_get(line, "difference");
        if (!json_is_object(difference))
            continue;
        if (count > 1)
            output_printf(stdout, " %s%s\n", field_text(line, "name"),
                          line == best ? ", the best" : "");
        print_model(line, "adapter");
        print_difference("change", difference);
        if (line != best)
            print_difference("vs best", json_object_get(json_object_get(line, "against"),
                                                        field_text(best, "name")));
    }
    pruning_print(best);
}

static void print_lines(const json_t *lines, size_t per_file, bool as_json)
{
    const char *adapter = field_text(json_array_get(lines, 0), "adapter_path");
    if (adapter && per_file == 1 && !as_json)
        output_printf(stdout, "adapter: %s\n", adapter);
    for (size_t i = 0; i < json_array_size(lines); i++) {
        AUTO_FREE char *json =
            json_dumps(json_array_get(lines, i), JSON_COMPACT | JSON_REAL_PRECISION(12));
        if (as_json)
            puts(json);
        else if (i % per_file == 0)
            print_file(lines, i, per_file);
    }
    fflush(stdout);
}

/* Prints the verdicts, and fails if a primary one is a miss. */
static int pronounce(const json_t *verdicts, FILE *out)
{
    size_t primary = 0, missed = 0;
    for (size_t i = 0; i < json_array_size(verdicts); i++) {
        const json_t *verdict = json_array_get(verdicts, i);
        fputs(i ? "" : "\n", out);
        verdict_print(verdict, out);
        primary += !field_true(verdict, "secondary");
        missed += !field_true(verdict, "secondary") && !field_true(verdict, "passed");
    }
    if (primary)
        fprintf(out, "Verdict: %s; %zu of %zu primary criteria hold\n", missed ? "MISS" : "PASS",
                primary - missed, primary);
    return missed ? FAIL("the adapter does not meet the protocol") : STATUS_OK;
}

/* Misses are kept like passes, so that evidence shows every attempt. */
static int keep_in_run(const struct job *job, const char *run, json_t *lines)
{
    for (size_t i = 0; i < job->adapter_count; i++)
        if (!adapter_is_of_run(job->adapters[i].source, run))
            return REFUSE("--adapter %s is no copy of an adapter of %s", job->adapters[i].source,
                          run);
    char date[32] = "";
    struct tm parts;
    strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", gmtime_r(&(time_t){time(NULL)}, &parts));
    struct settings settings = job->settings;
    settings.reader = settings.on_disk_away = NULL; /* shell commands do not belong in evidence */
    json_auto_t *record = json_pack(
        "{s:i, s:s, s:s, s:s?, s:s?, s:s?, s:o, s:O}", "format", EVALUATION_FORMAT, "version",
        LAZYLORA_VERSION, "time", date, "model_fingerprint", job->model.fingerprint,
        "adapter_fingerprint", job->adapter_count == 1 ? job->adapters[0].fingerprint : NULL,
        "protocol_sha256", job->protocol.sha256, "settings", settings_to_json(&settings, FOR_EVAL),
        "files", lines);
    AUTO_FREE char *folder = run_path(run, RUN_EVALUATIONS),
                   *path = text_printf("%s/%s-%.6s.json", folder, date, job->id);
    TRY(folder_create(folder));
    return file_publish_json(path, record);
}

int results_pronounce(struct job *job)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_MEASURES);
    json_auto_t *measured = NULL;
    TRY(file_load_json(path, &measured));
    json_auto_t *lines = file_lines(job, measured);
    json_auto_t *verdicts = find_verdicts(&job->protocol, lines);
    const char *run = job->settings.adapter_run;
    if (run && keep_in_run(job, run, lines) != STATUS_OK)
        warning("this evaluation is not kept in its run: %s", error_message());
    const bool as_json = job->settings.json || !isatty(STDOUT_FILENO);
    print_lines(lines, lines_per_file(job), as_json);
    return pronounce(verdicts, as_json ? stderr : stdout);
}
