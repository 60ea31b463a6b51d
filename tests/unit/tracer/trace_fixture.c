#include "tests/unit/tracer/trace_fixture.h"

#include "proto/model/dtype.h"
#include "proto/util/folders.h"
#include "proto/util/random.h"
#include "tracer/routing/format/manifest.h"
#include "tracer/routing/format/writer.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static char temporary_folder[] = "/tmp/lazylora-tracer-XXXXXX";

void fixture_set_up(void)
{
    cr_assert(mkdtemp(temporary_folder) && chdir(temporary_folder) == 0);
}

void fixture_tear_down(void)
{
    folder_remove(temporary_folder);
}

struct routing_record random_record(size_t layer, size_t tokens, size_t top_k, size_t experts,
                                    uint64_t *seed)
{
    struct routing_record record = record_allocate(layer, tokens, top_k);
    for (size_t at = 0, first = 0; at < tokens * top_k; at++) {
        first = at == first + top_k ? at : first;
        for (bool repeated = true; repeated;) {
            record.ids[at] =
                at >= top_k && random_unit(seed) < 0.3
                    ? record.ids[at - top_k]
                    : (uint16_t)(random_unit(seed) * random_unit(seed) * (double)experts);
            repeated = false;
            for (size_t other = first; other < at; other++)
                repeated |= record.ids[other] == record.ids[at];
        }
        record.weights[at] = f16_from_float((float)random_unit(seed));
    }
    return record;
}

void write_trace(const char *folder, const struct routing_record *records, size_t count,
                 size_t experts, const char *keys)
{
    json_auto_t *manifest = manifest_create(records->tokens, experts, records->top_k);
    AUTO_FREE char *json = text_printf("{%s}", keys);
    for (char *quote; (quote = strchr(json, '\''));)
        *quote = '"';
    struct trace_writer writer;
    cr_assert_eq(trace_writer_open(&writer, folder), STATUS_OK);
    for (size_t i = 0; i < count; i++) {
        manifest_add_layer(manifest, &records[i]);
        cr_assert_eq(trace_writer_add(&writer, &records[i]), STATUS_OK);
    }
    cr_assert_eq(json_object_update_new(manifest, json_loads(json, 0, NULL)), 0);
    cr_assert_eq(trace_writer_finish(&writer, STATUS_OK, manifest), STATUS_OK);
}

json_t *study_here(size_t prefix)
{
    json_auto_t *folders = json_array();
    json_t *study = NULL;
    const struct analysis_options options = {prefix, .massive_ratio = 10, .overload_ratio = 1.5,
                                             .top = 2};
    cr_assert_eq(trace_find(".", folders), STATUS_OK);
    cr_assert_eq(study_traces(folders, &options, &study), STATUS_OK, "%s", error_message());
    return study;
}

const json_t *lookup(const json_t *root, const char *path)
{
    AUTO_FREE char *copy = text_printf("%s", path);
    for (char *rest = copy; rest;) {
        const char *key = strsep(&rest, "/");
        root = json_is_array(root) ? json_array_get(root, strtoul(key, NULL, 10))
                                   : json_object_get(root, key);
    }
    return root;
}

void expect_number(const json_t *root, double expected, double tolerance, const char *format, ...)
{
    char path[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    const json_t *value = lookup(root, path);
    cr_expect(isnan(expected) ? json_is_null(value)
                              : json_is_number(value) &&
                                    fabs(json_number_value(value) - expected) <= tolerance + 1e-9,
              "%s is %.9g, not %.9g", path, json_number_value(value), expected);
}
