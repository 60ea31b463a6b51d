#include "proto/base.h"
#include "proto/fields.h"
#include "proto/files.h"
#include "proto/flags.h"
#include "tracer/evidence/bundle.h"

#include <stdio.h>

static const struct flag FLAGS[] = {
    {"out", FLAG_PATH, "DIR", .required = true, .help = "a new folder for the bundle"},
    {"add", FLAG_PATH, "PATH", .repeats = true,
     .help = "a text file, such as the output of check, gradcheck or compare; or traces"},
    {"json", FLAG_SWITCH, .help = "print the result as JSON"},
    {0},
};

static const struct command COMMAND = {
    "lazylora evidence",
    "Bundles a run's settings, metrics, evaluations and traces with a SHA256SUMS.\n"
    "Local paths, shell commands and the text of traces are left out.",
    "lazylora evidence my-run --add check.txt --add gradcheck.txt --out my-run-evidence",
    "RUN",
    {FLAGS}};

static int run(int argc, char **argv)
{
    json_auto_t *flags = NULL, *names = NULL;
    TRY(flags_parse(&COMMAND, argc, argv, &flags));
    AUTO_FREE char *folder = path_absolute(flags_operand(flags, 0));
    TRY(bundle_write(folder, flags, &names));
    json_auto_t *result = json_pack("{s:s, s:O}", "out", field_text(flags, "out"), "files", names);
    AUTO_FREE char *text = field_true(flags, "json")
                               ? json_dumps(result, JSON_COMPACT)
                               : text_printf("%s has %zu files; 'sha256sum -c SHA256SUMS' there "
                                             "checks them",
                                             field_text(flags, "out"), json_object_size(names));
    puts(text);
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    return error_finish(run(argc, argv));
}
