#include "proto/cli/command.h"
#include "proto/run/ownership.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"
#include "tracer/report/gather.h"
#include "tracer/report/page.h"
#include "tracer/report/routing.h"
#include "tracer/routing/analysis/study.h"
#include "tracer/run/status.h"

#include <libgen.h>
#include <stdio.h>

// clang-format off
#define REPORT_FLAGS(FLAG) \
    FLAG(PATH, out, "FILE", \
         "the page (default: report.html, in the first folder if that is a run, and else here)") \
    FLAG(PATH, losses, "FILE", "also draw what 'lazylora eval --without-experts --json' printed") \
    FLAG(SWITCH, watch, \
         "write it again and again until its runs have ended; an open page reloads itself") \
    FLAG(REAL, interval, "SECONDS", "between two writings of --watch", .fallback = "30", \
         .least = 0.1, .most = 86400) \
    FLAG(SWITCH, json, "print the page's path as JSON") \
    FLAG(INCLUDE, analysis, analysis_flags)
// clang-format on

DECLARE_FLAGS(report_flags, REPORT_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora report",
    "Writes one self-contained HTML page about runs and traces, and prints its path.",
    "lazylora report my-run traces --out report.html", "RUN_OR_TRACE...",
    .flags = report_flags_table};

static char *page_path(const struct report_flags *flags)
{
    if (flags->out)
        return path_absolute(flags->out);
    const char *first = flags->operands.at[0];
    if (!folder_is_run(first))
        return path_absolute("report.html");
    AUTO_FREE char *folder = path_absolute(first);
    return text_printf("%s/report.html", folder);
}

static int write_page(const struct report_flags *flags, const char *path, bool *comes_again)
{
    TRY(ownership_check("out", path, ARTIFACT_REPORT));
    json_auto_t *data = NULL;
    const struct analysis_options options = analysis_options_from(&flags->analysis);
    TRY(report_gather(flags->operands, &options, &data));
    if (flags->losses)
        TRY(report_add_losses(flags->losses, data));
    const json_t *runs = json_object_get(data, "runs");
    *comes_again = false;
    for (size_t i = 0; flags->watch && i < json_array_size(runs); i++)
        *comes_again |= status_is_live(json_array_get(runs, i));
    if (*comes_again)
        json_object_set_new(data, "watch",
                            json_pack("{s:f, s:I}", "seconds", flags->interval, "written",
                                      (json_int_t)clock_calendar()));
    AUTO_FREE char *real = path_resolved(path), *parent = path_resolved(path);
    TRY(folder_create(dirname(parent)));
    return page_write(real, data);
}

static int run(const struct report_flags *flags)
{
    AUTO_FREE char *path = page_path(flags);
    bool comes_again = false;
    TRY(write_page(flags, path, &comes_again));
    json_auto_t *result = json_pack("{s:s}", "report", path);
    if (flags->json)
        TRY(output_json(result, 0));
    else
        output_path(path);
    TRY(output_flush());
    while (comes_again) {
        clock_sleep(flags->interval);
        TRY(write_page(flags, path, &comes_again));
    }
    return STATUS_OK;
}

COMMAND_MAIN(COMMAND, report_flags, run)
