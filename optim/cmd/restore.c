#include "optim/serve/adapter_state.h"
#include "optim/store/publish.h"
#include "proto/formats/adapter_seal.h"
#include "proto/run/checkpoints.h"
#include "proto/util/alloc.h"

/* It may have been edited on purpose, so it is not replaced. */
static int check_intact(const char *home)
{
    AUTO_FREE char *folder = run_path(home, RUN_ADAPTER);
    if (adapter_seal_verify(folder) == STATUS_OK)
        return STATUS_OK;
    return FAIL("%s is not as the run left it (%s); move it away and run this again, to restore it "
                "from the last checkpoint",
                folder, error_message());
}

static int restore_adapter(const struct job *job, size_t index)
{
    __attribute__((cleanup(adapter_state_close))) struct adapter_state state = {0};
    adapter_state_init(&state, job, index, update_rule_of(job));
    if (publish_is_present(state.home))
        return check_intact(state.home);
    AUTO_FREE char *stalled = run_path(job->folder, RUN_STALLED);
    const size_t last = file_exists(stalled) ? checkpoints_newest(job->folder) : job->layout.steps;
    if (adapter_state_open_step(&state, last, false) != STATUS_OK ||
        publish_newest(&state.current, state.home) != STATUS_OK)
        return FAIL("%s/adapter is missing, and the last checkpoint cannot restore it: %s",
                    state.home, error_message());
    warning("%s/adapter was missing, and is restored from the last checkpoint", state.home);
    return STATUS_OK;
}

static int restore(struct job *job)
{
    AUTO_FREE char *first_failure = NULL; /* the other variants still get theirs */
    for (size_t i = 0; i < job->adapter_count; i++)
        if (restore_adapter(job, i) != STATUS_OK && !first_failure)
            first_failure = text_printf("%s", error_message());
    return first_failure ? FAIL("%s", first_failure) : STATUS_OK;
}

int main(int argc, char **argv)
{
    return job_main("lazylora-restore",
                    "Verifies a finished run's adapter/, and restores it if it is missing.", argc,
                    argv, restore);
}
