#include "pipelines/evaluate/pruning.h"

#include "proto/model/expert_set.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/output.h"

#include <glib.h>

enum { FILE_LIMIT_BYTES = 16000000 };

struct set_list {
    const char *texts[EXPERT_SET_LIMIT];
    size_t count;
};

static int add_set(struct set_list *sets, const char *text)
{
    TRY(expert_set_check(text));
    if (sets->count == EXPERT_SET_LIMIT)
        return REFUSE("there are over %d sets", EXPERT_SET_LIMIT);
    sets->texts[sets->count++] = intern_text(text);
    return STATUS_OK;
}

static int add_file(struct set_list *sets, const char *path)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0, number = 1;
    TRY(file_load(path, FILE_LIMIT_BYTES, &text, &bytes));
    if (!g_utf8_validate_len(text, bytes, NULL))
        return REFUSE("%s is not UTF-8 text; save it as that, with a set on each line", path);
    const size_t before = sets->count;
    for (char *rest = text + (g_str_has_prefix(text, "\xEF\xBB\xBF") ? 3 : 0); rest;) {
        const size_t length = strcspn(rest, "\r\n");
        const bool ends_line = rest[length] != '\r' || rest[length + 1] != '\n';
        const char *line = g_strstrip(strsep(&rest, "\r\n"));
        if (line[0] && line[0] != '#' && add_set(sets, line) != STATUS_OK)
            return REFUSE("%s, line %zu: %s; mend the file", path, number, error_message());
        number += ends_line;
    }
    return sets->count > before
               ? STATUS_OK
               : REFUSE("%s holds no set; 'lazylora analyze --keep' prints some", path);
}

int pruning_settle(struct settings *settings)
{
    const struct text_list given = settings->without_experts;
    if (!given.count)
        return STATUS_OK;
    if (settings->protocol || settings->adapters.count > 1)
        return REFUSE("--without-experts measures one model, and no protocol; give --data, and at "
                      "most one --adapter");
    struct set_list sets = {0};
    for (size_t i = 0; i < given.count; i++)
        if (file_exists(given.at[i]))
            TRY(add_file(&sets, given.at[i]));
        else if (add_set(&sets, given.at[i]) != STATUS_OK)
            return REFUSE("--without-experts: %s; mend it, or name a file of sets",
                          error_message());
    settings->without_experts = intern_texts(sets.texts, sets.count);
    settings->no_cache = true; /* which holds the whole model's layers */
    return STATUS_OK;
}

static int measure_set(const struct job *job, size_t index, double *kept)
{
    AUTO_FREE bool *absent = allocate(job->shape.layers * job->shape.experts, sizeof *absent);
    TRY(expert_set_read(job->settings.without_experts.at[index], &job->shape, absent));
    *kept = expert_set_kept(&job->shape, absent);
    return STATUS_OK;
}

static bool is_of_preferences(enum loss_kind kind)
{
    return kind != LOSS_SFT;
}

int pruning_admit(const struct job *job)
{
    double kept = 0;
    for (size_t i = 0; i < job->settings.without_experts.count; i++)
        TRY(measure_set(job, i, &kept));
    if (job->settings.without_experts.count && job_has_loss(job, is_of_preferences))
        return REFUSE("--without-experts measures the loss of texts and answers, and the data has "
                      "preferences; give --loss sft, or other data");
    return STATUS_OK;
}

void pruning_describe(const struct job *job, const json_t *contenders, json_t *line)
{
    const struct text_list texts = job->settings.without_experts;
    json_auto_t *sets = json_array();
    double kept = 0;
    for (size_t i = 0; i < texts.count && measure_set(job, i, &kept) == STATUS_OK; i++) {
        const json_t *own = json_array_get(contenders, 1 + job->adapter_count + i);
        AUTO_FREE char *name = expert_set_name(texts.at[i]);
        json_t *set = json_pack("{s:s, s:f}", "name", name, "experts_kept", kept);
        json_object_update(set, json_object_get(own, "measures"));
        json_object_set(set, "difference",
                        json_array_get(json_object_get(own, "differences"), job->adapter_count));
        json_array_append_new(sets, set);
    }
    if (texts.count)
        json_object_set(line, "without_experts", sets);
}

void pruning_print(const json_t *line)
{
    const json_t *sets = json_object_get(line, "without_experts"), *set;
    size_t index;
    if (sets)
        printf("  %8s  %8s  %8s  %-18s  %s\n", "kept", "loss", "change", "95% interval", "set");
    json_array_foreach (sets, index, set) {
        const json_t *difference = json_object_get(set, "difference");
        double low = 0, high = 0;
        const bool is_known =
            json_unpack(json_object_get(difference, "loss_interval"), "[F, F]", &low, &high) == 0;
        AUTO_FREE char *interval = text_printf("%+.4f to %+.4f", low, high);
        output_printf(stdout, "  %7.2f%%  %8.4f  %+8.4f  %-18s  %s\n",
                      100 * field_real(set, "experts_kept"), field_real(set, "loss"),
                      field_real(difference, "loss"), is_known ? interval : "too few tokens",
                      field_text(set, "name"));
    }
}
