#include "tracer/run/status.h"
#include "proto/cli/command.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/output.h"
#include "tracer/live/trace_status.h"

#include <stdio.h>
#include <unistd.h>

// clang-format off
#define STATUS_FLAGS(FLAG) \
    FLAG(SWITCH, watch, "show it again and again, until the run ends") \
    FLAG(REAL, interval, "SECONDS", "between two looks of --watch", .fallback = "2", \
         .least = 0.05, .most = 86400) \
    FLAG(SWITCH, json, "print one JSON object a line")
// clang-format on

DECLARE_FLAGS(status_flags, STATUS_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora status",
    "Shows whether a run is alive, waiting, finished, stopped or dead, and how it is doing. It "
    "also takes the --out of a trace.",
    "lazylora status my-run --watch", "RUN", .flags = status_flags_table};

static int show(const struct status_flags *flags, bool is_trace, bool *is_live)
{
    const char *folder = flags->operands.at[0];
    AUTO_JOB struct job job = {0};
    json_auto_t *status = NULL;
    if (!is_trace)
        TRY(job_open(folder, &job));
    TRY(is_trace ? trace_status_gather(folder, &job, &status) : status_gather(&job, &status));
    *is_live = status_is_live(status);
    if (flags->json)
        return output_json(status, JSON_REAL_PRECISION(15));
    if (flags->watch)
        fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
    return (is_trace ? trace_status_print : status_print)(&job, status);
}

static int run(const struct status_flags *flags)
{
    const bool is_trace = folder_is_traced_into(flags->operands.at[0]);
    for (bool is_live = false;; clock_sleep(flags->interval)) {
        TRY(show(flags, is_trace, &is_live));
        if (!flags->watch || !is_live || fflush(stdout) != 0)
            return STATUS_OK;
    }
}

COMMAND_MAIN(COMMAND, status_flags, run)
