#include "proto/cli/command.h"
#include "proto/formats/staged_folder.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"
#include "tracer/bundle/trace_copy.h"

#include <stdio.h>

// clang-format off
#define PUBLISH_FLAGS(FLAG) \
    FLAG(PATH, out, "DIR", "a new folder for the copy", .required = true) \
    FLAG(SWITCH, keep_text, "copy the traced text and its token ids too") \
    FLAG(SWITCH, remove_text, "leave them out, as is the default") \
    FLAG(SWITCH, json, "print the copies' paths as JSON")
// clang-format on

DECLARE_FLAGS(publish_flags, PUBLISH_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora publish",
    "Copies a trace, or a folder of them, validated, with SHA256SUMS and without local paths.",
    "lazylora publish traces/letters --out public/letters", "TRACE", .flags = publish_flags_table};

/* `copies` gets the paths that they have once the folder is in place. */
static int copy_whole(const char *source, const struct publish_flags *flags, json_t *copies)
{
    struct staged_folder staged;
    TRY(staged_folder_open(&staged, flags->out));
    json_auto_t *partial = json_array();
    const int status = traces_copy(source, staged.partial_path, flags->keep_text, partial);
    for (size_t i = 0; i < json_array_size(partial); i++) {
        const char *copy = json_string_value(json_array_get(partial, i));
        json_array_append_new(copies,
                              json_sprintf("%s%s", flags->out, copy + strlen(staged.partial_path)));
    }
    return staged_folder_finish(&staged, status);
}

static int run(const struct publish_flags *flags)
{
    json_auto_t *copies = json_array();
    AUTO_FREE char *source = path_absolute(flags->operands.at[0]);
    if (flags->keep_text && flags->remove_text)
        return REFUSE("--keep-text and --remove-text contradict each other; give one");
    TRY(copy_whole(source, flags, copies));
    json_auto_t *result = json_pack("{s:O}", "traces", copies);
    if (flags->json)
        return output_json(result, 0);
    for (size_t i = 0; i < json_array_size(copies); i++)
        output_path(json_string_value(json_array_get(copies, i)));
    return STATUS_OK;
}

COMMAND_MAIN(COMMAND, publish_flags, run)
