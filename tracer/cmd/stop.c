#include "proto/cli/command.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/output.h"
#include "tracer/run/status.h"

#include <errno.h>
#include <unistd.h>

// clang-format off
#define STOP_FLAGS(FLAG) \
    FLAG(SWITCH, wait, "return only once the run has stopped") \
    FLAG(SWITCH, cancel, "take the request back") \
    FLAG(SWITCH, json, "print the run's status as JSON")
// clang-format on

DECLARE_FLAGS(stop_flags, STOP_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora stop",
    "Asks a run to stop once its step is saved. Ctrl-C or SIGTERM stops it at once.",
    "lazylora stop my-run --wait", "RUN", .flags = stop_flags_table};

static const double LOOK_SECONDS = 0.5;

static int leave_wish(const struct job *job, const struct stop_flags *flags)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_STOP_WANTED);
    json_auto_t *status = NULL;
    TRY(status_gather(job, &status));
    if (flags->cancel)
        return unlink(path) == 0 || errno == ENOENT ? STATUS_OK : file_cannot_write(path);
    return status_is_live(status) ? file_publish(path, "", 0) : STATUS_OK;
}

static int tell(const json_t *status, bool as_json)
{
    const char *run = field_text(status, "run");
    if (as_json)
        return output_json(status, JSON_REAL_PRECISION(15));
    if (field_true(status, "stop_wanted"))
        output_printf(stdout, "%s will stop when step %zu is saved\n", run,
                      size_min(field_size(status, "steps_done") + 1, field_size(status, "steps")));
    else
        output_printf(stdout, "%s is %s, with %zu of %zu steps done\n", run,
                      field_text(status, "state"), field_size(status, "steps_done"),
                      field_size(status, "steps"));
    return STATUS_OK;
}

static int run(const struct stop_flags *flags)
{
    if (flags->wait && flags->cancel)
        return REFUSE("--cancel leaves nothing to --wait for; give one of them");
    AUTO_JOB struct job job = {0};
    TRY(job_open(flags->operands.at[0], &job));
    TRY(leave_wish(&job, flags));
    for (;; clock_sleep(LOOK_SECONDS)) {
        json_auto_t *status = NULL;
        TRY(status_gather(&job, &status));
        if (flags->wait && field_true(status, "stop_wanted"))
            continue;
        TRY(tell(status, flags->json));
        return flags->wait && status_is_live(status) ? FAIL("the request was taken back")
                                                     : STATUS_OK;
    }
}

COMMAND_MAIN(COMMAND, stop_flags, run)
