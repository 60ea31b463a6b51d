#include "tracer/run/status.h"
#include "proto/cli/command.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/output.h"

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
    "Shows whether a run is alive, waiting, finished, stopped or dead, and how it is doing.",
    "lazylora status my-run --watch", "RUN", .flags = status_flags_table};

static int show(const struct job *job, const struct status_flags *flags)
{
    const bool watching = flags->watch;
    for (;;) {
        json_auto_t *status = NULL;
        TRY(status_gather(job, &status));
        if (flags->json) {
            TRY(output_json(status, JSON_REAL_PRECISION(15)));
        } else {
            if (watching)
                fputs(isatty(STDOUT_FILENO) ? "\033[H\033[J" : "\n", stdout);
            TRY(status_print(job, status));
        }
        if (!watching || !status_is_live(status) || fflush(stdout) != 0)
            return STATUS_OK;
        clock_sleep(flags->interval);
    }
}

static int run(const struct status_flags *flags)
{
    struct job job;
    TRY(job_open(flags->operands.at[0], &job));
    const int status = show(&job, flags);
    job_close(&job);
    return status;
}

COMMAND_MAIN(COMMAND, status_flags, run)
