#include "tracer/live/trace_status.h"

#include "proto/run/stage.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"
#include "tracer/routing/format/trace.h"
#include "tracer/run/status.h"

#include <fcntl.h>
#include <sys/file.h>

static size_t count_traces(const char *folder)
{
    json_auto_t *found = json_array();
    return trace_find(folder, found) == STATUS_OK ? json_array_size(found) : 0;
}

bool folder_is_traced_into(const char *folder)
{
    AUTO_FREE char *record = run_path(folder, RUN_RECORD), *note = run_path(folder, RUN_SOCKETS);
    return !file_exists(record) && (file_exists(note) || count_traces(folder) > 0);
}

/* The job's script locks its sockets, and keeps the first draft of its record among them. */
static bool open_live_job(const char *out, struct job *job)
{
    AUTO_FREE char *sockets = NULL;
    if (stage_sockets_of(out, &sockets) != STATUS_OK)
        return false;
    AUTO_CLOSE int folder = open(sockets, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_JOB struct job draft = {0};
    return folder >= 0 && flock(folder, LOCK_SH | LOCK_NB) != 0 &&
           job_open(sockets, &draft) == STATUS_OK && draft.scratch &&
           job_open(draft.scratch, job) == STATUS_OK;
}

int trace_status_gather(const char *out, struct job *job, json_t **status)
{
    AUTO_FREE char *note = run_path(out, RUN_SOCKETS), *path = path_absolute(out);
    const char *state = "alive"; /* even before its stages start, and after they finish */
    if (open_live_job(out, job)) {
        TRY(status_gather(job, status));
        json_object_del(*status, "variants");
        json_object_del(*status, "loss");
        state = text_equal(field_text(*status, "state"), "waiting") ? "waiting" : state;
        field_set_size(*status, "free_bytes", folder_free_bytes(out));
    } else {
        *status = json_object();
        state = file_exists(note) ? "dead" : "ended";
    }
    json_object_set_new(*status, "run", json_string(path));
    json_object_set_new(*status, "state", json_string(state));
    field_set_size(*status, "traces", count_traces(out));
    return STATUS_OK;
}

int trace_status_print(const struct job *job, const json_t *status)
{
    if (status_is_live(status))
        TRY(status_print(job, status));
    else
        output_printf(stdout, "%-10s %s\n%-10s %s\n", "run", field_text(status, "run"), "state",
                      field_text(status, "state"));
    printf("%-10s %zu complete\n", "traces", field_size(status, "traces"));
    return STATUS_OK;
}
