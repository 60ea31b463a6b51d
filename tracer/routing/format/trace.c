#include "tracer/routing/format/trace.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "tracer/routing/format/checksums.h"
#include "tracer/routing/format/manifest.h"

#include <dirent.h>
#include <fcntl.h>
#include <float.h>
#include <math.h>
#include <sys/stat.h>

enum { SEARCH_DEPTH = 3, HALF_INFINITY = 0x7c00, HALF_NEGATIVE_ZERO = 0x8000 };

#define DAMAGED(trace, offset, format, ...)                                             \
    REFUSE("%s/" RECORDS_FILE ", byte %ju: " format "; copy or record the trace again", \
           (trace)->folder, (uintmax_t)(offset), __VA_ARGS__)

struct routing_record record_allocate(size_t layer, size_t tokens, size_t top_k)
{
    return (struct routing_record){layer, tokens, top_k, allocate(tokens * top_k, sizeof(uint16_t)),
                                   allocate(tokens * top_k, sizeof(uint16_t))};
}

void record_free(struct routing_record *record)
{
    free(record->ids);
    free(record->weights);
    *record = (struct routing_record){0};
}

const json_t *trace_layer_entry(const struct trace *trace, size_t layer)
{
    const json_t *entries = json_object_get(trace->manifest, "layers");
    for (size_t i = json_array_size(entries); i-- > 0;)
        if (field_size(json_array_get(entries, i), "layer") == layer)
            return json_array_get(entries, i);
    return NULL;
}

static int index_record(struct trace *trace, int fd, uint64_t *offset, uint64_t file_bytes)
{
    const uint64_t left = file_bytes - *offset;
    if (left < RECORD_HEADER_BYTES)
        return DAMAGED(trace, *offset, "a record's header is cut short at byte %ju",
                       (uintmax_t)file_bytes);
    int32_t header[3];
    TRY(file_read_at(fd, header, sizeof header, *offset, trace->folder));
    const int32_t layer = header[0], tokens = header[1], top_k = header[2];
    if (layer < 0 || layer >= LAYER_LIMIT || tokens < 1 || top_k < 1 ||
        (size_t)top_k > trace->experts || (int64_t)tokens * top_k > RECORD_REQUEST_LIMIT)
        return DAMAGED(trace, *offset, "no record can have layer %d, %d tokens and %d experts each",
                       layer, tokens, top_k);
    const uint64_t bytes = RECORD_HEADER_BYTES + 4 * (uint64_t)tokens * (uint64_t)top_k;
    if (bytes > left)
        return DAMAGED(trace, *offset,
                       "the record of layer %d has %ju bytes, but is cut short at byte %ju", layer,
                       (uintmax_t)bytes, (uintmax_t)file_bytes);
    trace->places[layer] = (struct record_place){(size_t)tokens, (size_t)top_k, *offset};
    *offset += bytes;
    return STATUS_OK;
}

static bool contradicts(const json_t *object, const char *key, size_t value)
{
    return json_is_number(json_object_get(object, key)) && field_real(object, key) != (double)value;
}

static int check_layer(const struct trace *trace, size_t layer, uint64_t file_bytes)
{
    const struct record_place *place = &trace->places[layer];
    const json_t *entry = trace_layer_entry(trace, layer);
    if (!place->tokens && field_size(entry, "n"))
        return DAMAGED(trace, file_bytes,
                       "the file ends without layer %zu, which " MANIFEST_FILE " lists", layer);
    if (place->tokens &&
        (contradicts(entry, "n", place->tokens) || contradicts(entry, "k", place->top_k) ||
         contradicts(trace->manifest, "top_k", place->top_k)))
        return DAMAGED(trace, place->offset,
                       "layer %zu has %zu tokens of %zu experts, unlike what " MANIFEST_FILE
                       " says",
                       layer, place->tokens, place->top_k);
    return STATUS_OK;
}

static int check_layers(struct trace *trace, uint64_t file_bytes)
{
    const struct record_place *longest = trace->places;
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        TRY(check_layer(trace, layer, file_bytes));
        trace->layer_count += trace->places[layer].tokens > 0;
        if (trace->places[layer].tokens > longest->tokens)
            longest = &trace->places[layer];
    }
    if (!longest->tokens)
        return DAMAGED(trace, 0, "%s", "the file holds no record");
    if (contradicts(trace->manifest, "n_tokens", longest->tokens))
        return DAMAGED(trace, longest->offset,
                       "the record has %zu tokens, where " MANIFEST_FILE " says %.0f",
                       longest->tokens, field_real(trace->manifest, "n_tokens"));
    trace->stored_tokens = longest->tokens;
    trace->tokens = size_min(longest->tokens, trace->prefix);
    trace->top_k = longest->top_k;
    if (!json_object_get(trace->manifest, "experts") && trace->top_k != K3_TOP_K)
        return REFUSE("%s/" MANIFEST_FILE
                      " does not say how many experts a layer has, and with %zu "
                      "a token this is not Kimi K3; add \"experts\": N to it",
                      trace->folder, trace->top_k);
    return manifest_check(trace->manifest, longest->tokens, trace->folder);
}

static int open_token_values(struct trace *trace)
{
    AUTO_FREE char *path = text_printf("%s/" TOKEN_VALUES_FILE, trace->folder);
    if (!file_exists(path))
        return STATUS_OK;
    AUTO_CLOSE int fd = -1;
    size_t bytes = 0;
    TRY(file_open_regular(path, &fd, &bytes));
    TRY(safetensors_read_table(fd, path, &trace->token_values));
    for (size_t i = 0; i < trace->token_values.count; i++)
        if (tensor_values(&trace->token_values.entries[i]) != trace->stored_tokens)
            return REFUSE("%s: %s does not fit the %zu tokens at byte 4 of " RECORDS_FILE
                          "; take both files from one recording",
                          path, trace->token_values.entries[i].name, trace->stored_tokens);
    return STATUS_OK;
}

int trace_read_values(const struct trace *trace, const char *name, float **values)
{
    const struct tensor_entry *entry = tensor_table_find(&trace->token_values, name);
    *values = NULL;
    if (!entry)
        return STATUS_OK;
    AUTO_FREE char *path = text_printf("%s/" TOKEN_VALUES_FILE, trace->folder);
    AUTO_CLOSE int fd = -1;
    size_t bytes = 0;
    TRY(file_open_regular(path, &fd, &bytes));
    *values = allocate(trace->stored_tokens, sizeof **values);
    return tensor_read_floats(fd, path, entry, 0, trace->stored_tokens, *values);
}

int trace_read_norms(const struct trace *trace, size_t layer, float **norms)
{
    AUTO_FREE char *key = text_printf("%zu", layer), *name = text_printf("norms.%zu", layer);
    const json_t *listed = json_object_get(json_object_get(trace->manifest, "token_norms"), key);
    if (!listed)
        return trace_read_values(trace, name, norms);
    *norms = allocate(trace->stored_tokens, sizeof **norms);
    for (size_t token = 0; token < trace->stored_tokens; token++) {
        const json_t *norm = json_array_get(listed, token);
        const double value = json_is_number(norm) ? json_number_value(norm) : NAN;
        (*norms)[token] = fabs(value) <= FLT_MAX ? (float)value : NAN;
    }
    return STATUS_OK;
}

static char *name_of_folder(const char *folder)
{
    const char *last = strrchr(folder, '/');
    last = last ? last + 1 : folder;
    AUTO_FREE char *real = last[strspn(last, ".")] ? NULL : realpath(folder, NULL);
    return text_printf("%s", real ? strrchr(real, '/') + 1 : last);
}

int trace_open(const char *folder, size_t prefix, struct trace *trace)
{
    *trace = (struct trace){.folder = text_printf("%s", folder),
                            .name = name_of_folder(folder),
                            .prefix = prefix ? prefix : SIZE_MAX};
    TRY(manifest_load(folder, &trace->manifest));
    const size_t experts = field_size(trace->manifest, "experts");
    trace->experts = experts ? experts : K3_EXPERTS;

    AUTO_FREE char *path = text_printf("%s/" RECORDS_FILE, folder);
    AUTO_CLOSE int fd = -1;
    size_t bytes = 0;
    TRY(file_open_regular(path, &fd, &bytes));
    for (uint64_t offset = 0; offset < bytes;)
        TRY(index_record(trace, fd, &offset, bytes));
    TRY(check_layers(trace, bytes));
    TRY(open_token_values(trace));
    return checksums_verify(folder);
}

void trace_close(struct trace *trace)
{
    free(trace->folder);
    free(trace->name);
    free(trace->chosen);
    json_decref(trace->manifest);
    tensor_table_free(&trace->token_values);
    *trace = (struct trace){0};
}

static int check_values(const struct trace *trace, const struct routing_record *record,
                        uint64_t ids_offset, uint64_t weights_offset)
{
    AUTO_FREE size_t *last_user = allocate(trace->experts, sizeof *last_user);
    for (size_t token = 0, at = 0; token < record->tokens; token++)
        for (size_t k = 0; k < record->top_k; k++, at++) {
            const uint16_t id = record->ids[at], weight = record->weights[at];
            if (id >= trace->experts)
                return DAMAGED(trace, ids_offset + 2 * at,
                               "token %zu of layer %zu has expert %d, but there are %zu", token,
                               record->layer, (int16_t)id, trace->experts);
            if (last_user[id] == token + 1)
                return DAMAGED(trace, ids_offset + 2 * at,
                               "token %zu of layer %zu has expert %d twice", token, record->layer,
                               id);
            if (weight >= HALF_INFINITY && weight != HALF_NEGATIVE_ZERO)
                return DAMAGED(trace, weights_offset + 2 * at,
                               "token %zu of layer %zu has a negative or non-finite weight", token,
                               record->layer);
            last_user[id] = token + 1;
        }
    return STATUS_OK;
}

static void keep_chosen(const struct trace *trace, struct routing_record *record)
{
    const size_t top_k = record->top_k;
    record->tokens = trace->tokens;
    for (size_t token = 0; token < trace->tokens; token++) {
        const size_t from = trace->chosen[token] * top_k;
        memmove(record->ids + token * top_k, record->ids + from, 2 * top_k);
        memmove(record->weights + token * top_k, record->weights + from, 2 * top_k);
    }
}

int trace_read(const struct trace *trace, size_t layer, struct routing_record *record)
{
    const struct record_place *place = &trace->places[layer];
    *record = record_allocate(
        layer, trace->chosen ? place->tokens : size_min(place->tokens, trace->prefix),
        place->top_k);
    AUTO_FREE char *path = text_printf("%s/" RECORDS_FILE, trace->folder);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL("cannot open %s: %m", path);
    const size_t bytes = 2 * record->tokens * record->top_k;
    const uint64_t ids_offset = place->offset + RECORD_HEADER_BYTES;
    const uint64_t weights_offset = ids_offset + 2 * place->tokens * place->top_k;
    TRY(file_read_at(fd, record->ids, bytes, ids_offset, path));
    TRY(file_read_at(fd, record->weights, bytes, weights_offset, path));
    TRY(check_values(trace, record, ids_offset, weights_offset));
    if (trace->chosen)
        keep_chosen(trace, record);
    return STATUS_OK;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

static int search(const char *path, int depth, json_t *folders)
{
    AUTO_FREE char *records = text_printf("%s/" RECORDS_FILE, path);
    if (file_exists(records)) {
        return json_array_append_new(folders, json_string(path)) == 0
                   ? STATUS_OK
                   : REFUSE("the name of the trace %s is not UTF-8; rename it", path);
    }
    AUTO_FREE struct dirent **entries = NULL;
    const int count = depth > 0 ? scandir(path, &entries, is_visible, versionsort) : 0;
    int status = STATUS_OK;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *below = text_printf("%s/%s", path, entries[i]->d_name);
        status = status == STATUS_OK ? search(below, depth - 1, folders) : status;
        free(entries[i]);
    }
    return status;
}

int trace_find(const char *path, json_t *folders)
{
    struct stat facts;
    if (stat(path, &facts) != 0)
        return REFUSE("cannot open %s: %m; check the path", path);
    if (!S_ISDIR(facts.st_mode))
        return REFUSE("%s is a file, and a trace is a folder with " RECORDS_FILE
                      "; name the folder, "
                      "or make one from a list of requests with 'lazylora convert'",
                      path);
    AUTO_FREE char *trimmed = text_printf("%s", path);
    for (size_t end = strlen(trimmed); end > 1 && trimmed[end - 1] == '/'; end--)
        trimmed[end - 1] = '\0';
    const size_t before = json_array_size(folders);
    TRY(search(trimmed, SEARCH_DEPTH, folders));
    if (json_array_size(folders) == before)
        return REFUSE("%s holds no " RECORDS_FILE "; record one with 'lazylora trace'", path);
    return STATUS_OK;
}
