#include "proto/base.h"
#include "proto/flags.h"
#include "tracer/trace/checksums.h"
#include "tracer/trace/manifest.h"
#include "tracer/trace/writer.h"

#include <stdio.h>

static const struct flag FLAGS[] = {
    {"out", FLAG_PATH, "DIR", .required = true, .help = "a new folder for the copy"},
    {"remove-text", FLAG_SWITCH, .help = "leave out the text, its token ids and local paths"},
    {0},
};

static const struct command COMMAND = {
    "lazylora publish",
    "Copies a trace, or a folder of them, validated and with SHA256SUMS.",
    "lazylora publish traces/letters --out public/letters --remove-text",
    "TRACE",
    {FLAGS}};

/* With no writer, it only validates. */
static int copy_records(const struct trace *trace, struct trace_writer *writer)
{
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++) {
        if (!trace->places[layer].tokens)
            continue;
        AUTO_RECORD struct record record = {0};
        TRY(trace_read(trace, layer, &record));
        if (writer)
            TRY(trace_writer_add(writer, &record));
    }
    return STATUS_OK;
}

static int copy_trace(const struct trace *trace, const char *out, bool remove_text)
{
    json_auto_t *manifest =
        remove_text ? manifest_without_text(trace->manifest) : json_incref(trace->manifest);
    struct trace_writer writer;
    int status = trace_writer_open(&writer, out);
    if (status == STATUS_OK)
        status = copy_records(trace, &writer);
    TRY(trace_writer_finish(&writer, status, manifest));
    TRY(checksums_write(out));
    puts(out);
    return STATUS_OK;
}

/* With no `out`, it only validates. */
static int publish(const char *folder, const char *out, bool remove_text)
{
    struct trace trace;
    int status = trace_open(folder, 0, &trace);
    if (status == STATUS_OK)
        status = out ? copy_trace(&trace, out, remove_text) : copy_records(&trace, NULL);
    trace_close(&trace);
    return status;
}

static int run(int argc, char **argv)
{
    json_auto_t *flags = NULL;
    json_auto_t *folders = json_array();
    TRY(flags_parse(&COMMAND, argc, argv, &flags));
    AUTO_FREE char *source = path_absolute(flags_operand(flags, 0));
    TRY(folder_check_unused(field_text(flags, "out")));
    TRY(trace_find(source, folders));
    for (size_t i = 0; i < json_array_size(folders); i++)
        TRY(publish(json_string_value(json_array_get(folders, i)), NULL, false));
    for (size_t i = 0; i < json_array_size(folders); i++) {
        const char *folder = json_string_value(json_array_get(folders, i));
        AUTO_FREE char *out =
            text_printf("%s%s", field_text(flags, "out"), folder + strlen(source));
        TRY(publish(folder, out, field_true(flags, "remove_text")));
    }
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    return error_finish(run(argc, argv));
}
