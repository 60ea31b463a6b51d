#include "tracer/routing/format/convert.h"

#include "proto/formats/staged_folder.h"
#include "proto/model/dtype.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"
#include "tracer/routing/format/manifest.h"
#include "tracer/routing/format/writer.h"

#include <stdio.h>

enum { REQUESTS_LIMIT_BYTES = 2000000000 };

struct expert_request {
    uint32_t layer, expert;
};

/* Its layers have equal shares of its requests. */
struct forward_pass {
    const struct expert_request *requests;
    size_t layers, layer_requests;
};

struct request_list {
    const char *path;
    const struct request_layout *layout;
    const struct expert_request *requests;
    size_t count;
    struct forward_pass *passes;
    size_t pass_count;
};

#define MALFORMED(list, index, format, ...)                                                 \
    REFUSE("%s, byte %zu: " format "; check the file, --experts and --top-k", (list)->path, \
           (index) * sizeof(struct expert_request), __VA_ARGS__)

static int check_requests(const struct request_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        const struct expert_request *request = &list->requests[i];
        if (request->layer >= LAYER_LIMIT || request->expert >= list->layout->experts)
            return MALFORMED(list, i, "there is no expert %d of layer %d", (int)request->expert,
                             (int)request->layer);
        for (size_t j = i - i % list->layout->top_k; j < i; j++)
            if (list->requests[j].layer != request->layer ||
                list->requests[j].expert == request->expert)
                return MALFORMED(list, i, "a token does not have %zu different experts of a layer",
                                 list->layout->top_k);
    }
    return STATUS_OK;
}

static size_t layer_end(const struct request_list *list, size_t first)
{
    size_t end = first;
    while (end < list->count && list->requests[end].layer == list->requests[first].layer)
        end++;
    return end;
}

static uint32_t pass_layer(const struct forward_pass *pass, size_t index)
{
    return pass->requests[index * pass->layer_requests].layer;
}

static int read_pass(const struct request_list *list, size_t *at, struct forward_pass *pass)
{
    const struct forward_pass *first = list->passes;
    *pass = (struct forward_pass){&list->requests[*at], 0, layer_end(list, *at) - *at};
    do {
        const uint32_t layer = list->requests[*at].layer;
        const bool as_before = pass == first || (pass->layers < first->layers &&
                                                 layer == pass_layer(first, pass->layers));
        if (!as_before || layer_end(list, *at) - *at != pass->layer_requests ||
            pass->layer_requests % list->layout->top_k)
            return MALFORMED(list, *at,
                             "layer %u is out of turn, or has too few or too many tokens", layer);
        pass->layers++;
        *at += pass->layer_requests;
    } while (*at < list->count && list->requests[*at].layer > list->requests[*at - 1].layer);
    if (pass->layers != first->layers)
        return MALFORMED(list, *at, "a pass is cut short after %zu of %zu layers", pass->layers,
                         first->layers);
    return STATUS_OK;
}

/* An engine without a cache computes the whole prefix again for each new token. */
static bool passes_repeat(const struct request_list *list)
{
    for (size_t i = 1; i < list->pass_count; i++) {
        const struct forward_pass *before = &list->passes[i - 1], *pass = &list->passes[i];
        if (pass->layer_requests <= before->layer_requests ||
            memcmp(before->requests, pass->requests,
                   before->layer_requests * sizeof(struct expert_request)) != 0)
            return false;
    }
    return true;
}

static int write_layers(const struct forward_pass *passes, size_t count,
                        struct routing_record *record, struct trace_writer *writer,
                        json_t *manifest)
{
    for (size_t i = 0; i < record->tokens * record->top_k; i++)
        record->weights[i] = f16_from_float(1 / (float)record->top_k);
    for (size_t index = 0; index < passes->layers; index++) {
        uint16_t *id = record->ids;
        for (const struct forward_pass *pass = passes; pass < passes + count; pass++)
            for (size_t i = 0; i < pass->layer_requests; i++)
                *id++ = (uint16_t)pass->requests[index * pass->layer_requests + i].expert;
        record->layer = pass_layer(passes, index);
        manifest_add_layer(manifest, record);
        TRY(trace_writer_add(writer, record));
    }
    return STATUS_OK;
}

static int write_trace(const struct request_list *list, const char *out)
{
    const struct request_layout *layout = list->layout;
    const bool last_only = text_equal(layout->passes, "last") ||
                           (text_equal(layout->passes, "auto") && passes_repeat(list));
    const size_t first = last_only ? list->pass_count - 1 : 0;
    size_t tokens = 0;
    for (size_t i = first; i < list->pass_count; i++)
        tokens += list->passes[i].layer_requests / layout->top_k;
    fprintf(stderr, "passes: %zu, %s; tokens: %zu; layers: %zu\n", list->pass_count,
            last_only ? "the last kept" : "joined", tokens, list->passes->layers);

    json_auto_t *manifest = manifest_create(tokens, layout->experts, layout->top_k);
    json_object_set_new(manifest, "tag", json_string(basename(list->path)));
    json_object_set_new(manifest, "has_weights", json_false());
    AUTO_RECORD struct routing_record record = record_allocate(0, tokens, layout->top_k);
    struct trace_writer writer;
    int status = trace_writer_open(&writer, out);
    if (status == STATUS_OK)
        status = write_layers(list->passes + first, list->pass_count - first, &record, &writer,
                              manifest);
    return trace_writer_finish(&writer, status, manifest);
}

int requests_convert(const char *path, const struct request_layout *layout, const char *out)
{
    AUTO_FREE char *data = NULL;
    size_t bytes = 0;
    TRY(folder_check_vacant(out));
    TRY(file_load(path, REQUESTS_LIMIT_BYTES, &data, &bytes));
    struct request_list list = {path, layout,
                                .requests = (const struct expert_request *)(void *)data,
                                .count = bytes / sizeof(struct expert_request)};
    if (!list.count || bytes % sizeof(struct expert_request))
        return MALFORMED(&list, list.count, "%s", "the file is empty or cut short");
    TRY(check_requests(&list));
    AUTO_FREE struct forward_pass *passes =
        allocate(list.count / layout->top_k + 1, sizeof *passes);
    list.passes = passes;
    for (size_t at = 0; at < list.count; list.pass_count++)
        TRY(read_pass(&list, &at, &passes[list.pass_count]));
    struct staged_folder staged;
    TRY(staged_folder_open(&staged, out));
    return staged_folder_finish(&staged, write_trace(&list, staged.partial_path));
}
