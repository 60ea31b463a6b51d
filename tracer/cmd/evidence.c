#include "proto/cli/command.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"
#include "tracer/bundle/bundle.h"

#include <stdio.h>

// clang-format off
#define EVIDENCE_FLAGS(FLAG) \
    FLAG(PATH, out, "DIR", "a new folder for the bundle", .required = true) \
    FLAG(PATHS, add, "PATH", \
         "a text file, such as the output of check, gradcheck or compare; or traces") \
    FLAG(SWITCH, json, "print the result as JSON")
// clang-format on

DECLARE_FLAGS(evidence_flags, EVIDENCE_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora evidence",
    "Bundles a run's settings, metrics, evaluations and traces with a SHA256SUMS. "
    "Local paths, shell commands and the text of traces are left out.",
    "lazylora evidence my-run --add check.txt --add gradcheck.txt --out my-run-evidence", "RUN",
    .flags = evidence_flags_table};

static int run(const struct evidence_flags *flags)
{
    json_auto_t *names = NULL;
    AUTO_FREE char *folder = path_absolute(flags->operands.at[0]);
    TRY(bundle_write(folder, flags->add, flags->out, &names));
    json_auto_t *result = json_pack("{s:s, s:O}", "out", flags->out, "files", names);
    if (flags->json)
        return output_json(result, JSON_COMPACT);
    output_printf(stdout, "%s has %zu files; 'sha256sum -c SHA256SUMS' there checks them\n",
                  flags->out, json_object_size(names));
    return STATUS_OK;
}

COMMAND_MAIN(COMMAND, evidence_flags, run)
