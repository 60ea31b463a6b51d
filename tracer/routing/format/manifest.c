#include "tracer/routing/format/manifest.h"

#include "proto/formats/versions.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"

#include <time.h>

enum { MANIFEST_LIMIT_BYTES = 1000000000 };

static size_t non_number_length(const char *text)
{
    static const char *const words[] = {"NaN", "Infinity", "-Infinity"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text[0] == words[i][0] && strncmp(text, words[i], strlen(words[i])) == 0)
            return strlen(words[i]);
    return 0;
}

/* The caller frees. */
static char *with_nulls_for_non_numbers(const char *text, size_t *bytes)
{
    char *result = allocate(*bytes + *bytes / 3 + 2, 1), *out = result;
    bool quoted = false;
    for (const char *end = text + *bytes; text < end;) {
        const size_t skipped = quoted ? 0 : non_number_length(text);
        if (skipped) {
            out = stpcpy(out, "null");
            text += skipped;
            continue;
        }
        if (*text == '"')
            quoted = !quoted;
        else if (*text == '\\' && text + 1 < end)
            *out++ = *text++;
        *out++ = *text++;
    }
    *bytes = (size_t)(out - result);
    return result;
}

static int parse(const char *path, json_t **manifest)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;
    TRY(file_load(path, MANIFEST_LIMIT_BYTES, &text, &bytes));
    const size_t mark = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    bytes -= mark;
    AUTO_FREE char *json = with_nulls_for_non_numbers(text + mark, &bytes);
    json_error_t problem;
    *manifest = json_loadb(json, bytes, JSON_ALLOW_NUL, &problem);
    if (!*manifest)
        return REFUSE("%s, line %d, byte %d: %s; mend or restore this JSON file (UTF-8)", path,
                      problem.line, problem.position, problem.text);
    return STATUS_OK;
}

int manifest_load(const char *folder, json_t **manifest)
{
    AUTO_FREE char *path = text_printf("%s/" MANIFEST_FILE, folder);
    if (!file_exists(path))
        return REFUSE("%s is absent, and the figures depend on how many experts a layer has; "
                      "restore it, or write it as {\"experts\": N}",
                      path);
    TRY(parse(path, manifest));
    if (!json_is_object(*manifest))
        return REFUSE("%s does not hold a JSON object; mend or restore it", path);
    TRY(format_check(path, field_size(*manifest, "format"), TRACE_FORMAT));
    const size_t experts = field_size(*manifest, "experts");
    if (json_object_get(*manifest, "experts") && (experts < 1 || experts > EXPERT_LIMIT))
        return REFUSE("%s: \"experts\" must be from 1 to %d; mend it", path, EXPERT_LIMIT);
    return STATUS_OK;
}

static bool lengths_add_up(const json_t *lengths, size_t tokens)
{
    for (size_t i = 0; i < json_array_size(lengths); i++) {
        const json_int_t length = json_integer_value(json_array_get(lengths, i));
        if (length < 1 || (size_t)length > tokens)
            return false;
        tokens -= (size_t)length;
    }
    return tokens == 0;
}

int manifest_check(const json_t *manifest, size_t tokens, const char *folder)
{
    const char *wrong = NULL, *layer;
    const json_t *ids = json_object_get(manifest, "ids"), *norms;
    const json_t *lengths = json_object_get(manifest, "sequence_lengths");
    if (json_array_size(ids) && json_array_size(ids) != tokens)
        wrong = "ids";
    if (lengths && !lengths_add_up(lengths, tokens))
        wrong = "sequence_lengths";
    json_object_foreach (json_object_get(manifest, "token_norms"), layer, norms)
        if (json_array_size(norms) != tokens)
            wrong = "token_norms";
    if (wrong)
        return REFUSE("%s/" MANIFEST_FILE
                      ": \"%s\" does not fit the %zu tokens at byte 4 of " RECORDS_FILE
                      "; take both files from one recording",
                      folder, wrong, tokens);
    return STATUS_OK;
}

json_t *manifest_to_publish(const json_t *manifest, bool keep_text)
{
    static const char *const kept[] = {"format",
                                       "version",
                                       "tag",
                                       "created",
                                       "n_tokens",
                                       "experts",
                                       "top_k",
                                       "expert_bytes",
                                       "has_weights",
                                       "layers_requested",
                                       "compute_dtype",
                                       "cpu",
                                       "threads",
                                       "step",
                                       "sequence_lengths",
                                       "group_by",
                                       "sweep_tokens",
                                       "layers",
                                       "total_seconds",
                                       "bytes_read",
                                       "peak_rss_gb",
                                       "loss",
                                       "perplexity",
                                       "top1_acc",
                                       "loss_seconds",
                                       "token_norms",
                                       "model_fingerprint",
                                       "adapter_fingerprint"};
    static const char *const paths[] = {"model_dir", "adapter"};
    json_t *copy =
        json_pack("{s:O?, s:O?}", "text", keep_text ? json_object_get(manifest, "text") : NULL,
                  "ids", keep_text ? json_object_get(manifest, "ids") : NULL);
    if (keep_text)
        json_object_set(copy, "spellings", json_object_get(manifest, "spellings"));
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        json_object_set(copy, kept[i], json_object_get(manifest, kept[i]));
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        const char *path = field_text(manifest, paths[i]);
        if (path)
            json_object_set_new(copy, paths[i], json_string(basename(path)));
    }
    return copy;
}

json_t *manifest_create(size_t tokens, size_t experts, size_t top_k)
{
    char created[32];
    const time_t now = time(NULL);
    strftime(created, sizeof created, "%F %T", localtime_r(&now, &(struct tm){0}));
    json_t *manifest =
        json_pack("{s:i, s:s, s:s, s:s, s:n, s:n, s:[]}", "format", TRACE_FORMAT, "version",
                  LAZYLORA_VERSION, "tag", "", "created", created, "text", "ids", "layers");
    field_set_size(manifest, "n_tokens", tokens);
    field_set_size(manifest, "experts", experts);
    field_set_size(manifest, "top_k", top_k);
    return manifest;
}

json_t *manifest_add_layer(json_t *manifest, const struct routing_record *record)
{
    bool used[EXPERT_LIMIT] = {0};
    size_t unique = 0;
    for (size_t i = 0; i < record->tokens * record->top_k; i++) {
        unique += !used[record->ids[i]];
        used[record->ids[i]] = true;
    }
    json_t *entry = json_object();
    field_set_size(entry, "layer", record->layer);
    field_set_size(entry, "n", record->tokens);
    field_set_size(entry, "k", record->top_k);
    field_set_size(entry, "unique_experts", unique);
    json_array_append_new(json_object_get(manifest, "layers"), entry);
    return entry;
}
