#include "pipelines/configure/continuity.h"

#include "pipelines/configure/extension.h"
#include "pipelines/configure/run_config.h"
#include "pipelines/configure/scratch_place.h"
#include "pipelines/configure/trust.h"
#include "proto/run/ownership.h"
#include "proto/run/paths.h"
#include "proto/run/recipe.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <stdio.h>

static int refuse_with_remedy(const struct settings *settings, const char *difference,
                              const char *remedy)
{
    const char *run = settings->run;
    return REFUSE("%s is a run with %s. %s ('lazylora resume %s'), or start a new run from its "
                  "adapter: --adapter %s/adapter with another --run",
                  run, difference, remedy, run, run);
}

static int refuse_change(const struct settings *settings, const char *difference)
{
    return refuse_with_remedy(settings, difference, "Go on with it unchanged");
}

int continuity_check_settings(struct job *draft)
{
    const struct settings extended = extension_settle(draft);
    const struct settings *before = &extended, *settings = &draft->settings;
    /* Which adapter it is, its fingerprint says; a new one has none. */
    if (!before->adapter != !settings->adapter)
        return refuse_change(settings, before->adapter
                                           ? "an --adapter to start from, which is now missing"
                                           : "no --adapter to start from");
    const char *began_with = layout_optimizer(&draft->previous->layout);
    const bool names_another = settings->given.optimizer &&
                               !text_equal(settings->optimizer, "auto") &&
                               !text_equal(settings->optimizer, began_with);
    AUTO_FREE char *difference =
        names_another ? text_printf("--optimizer at %s, not %s", began_with, settings->optimizer)
                      : settings_difference(before, settings);
    return difference ? refuse_change(settings, difference) : STATUS_OK;
}

static int check_fingerprints(const struct job *draft, const struct job *previous)
{
    if (!text_equal(draft->model.fingerprint, previous->model.fingerprint))
        return refuse_with_remedy(&draft->settings, "another model than --model now holds",
                                  "Put its own model back and go on");
    for (size_t i = 0; i < size_max(previous->dataset_count, draft->dataset_count); i++) {
        const struct job_dataset before = job_dataset_or_blank(previous, i),
                                 now = job_dataset_or_blank(draft, i);
        if (text_equal(before.fingerprint, now.fingerprint))
            continue;
        const struct job_dataset *either = i < draft->dataset_count ? &now : &before;
        AUTO_FREE char *difference = text_printf(
            "other data than %s %s now gives (%zu rows and %zu tokens then, %zu and %zu now)",
            either->purpose == PURPOSE_HELD_OUT ? "--eval-data" : "--data",
            either->paths.count ? either->paths.at[0] : "", before.rows, before.tokens, now.rows,
            now.tokens);
        return refuse_with_remedy(
            &draft->settings, difference,
            "If the file was edited, undo that or move it away, and go on with the run's own copy");
    }
    return STATUS_OK;
}

/* Half a step is of no use to a rank that is now dealt other rows. */
static int drop_scratch_if_divided_anew(const struct job *draft, const char *record,
                                        const char *scratch)
{
    AUTO_JOB struct job stored = {0};
    if (file_exists(record))
        TRY(job_open(draft->settings.run, &stored));
    return job_ranks_are_same(&stored.ranks, &draft->ranks) ? STATUS_OK : scratch_remove(scratch);
}

static int publish(const struct job *draft, const char *data, const char *record)
{
    AUTO_FREE char *scratch = scratch_place(draft);
    TRY(scratch_move(draft->earlier_scratch, scratch));
    TRY(drop_scratch_if_divided_anew(draft, record, scratch));
    TRY(folder_create(data));
    for (size_t i = 0; i < draft->dataset_count; i++) {
        AUTO_FREE char *from = job_dataset_path(draft, i),
                       *to = run_dataset_path(draft->settings.run, i);
        if (rename(from, to) != 0)
            return FAIL("cannot move %s to %s: %m", from, to);
    }
    TRY(folder_sync(data));
    if (draft->previous)
        TRY(extension_reopen(draft, scratch));
    struct job run = *draft;
    run.previous = NULL;
    run.from_folder = run.extends = false;
    run.earlier_scratch = NULL;
    run.scratch = scratch;
    run.signature = trust_signature(&run);
    run.has_checksum = true;
    json_auto_t *root = job_to_json(&run);
    TRY(file_publish_json(record, root));
    return run_config_write(&run);
}

int continuity_commit(struct job *draft)
{
    const char *run = draft->settings.run;
    if (!run || !(job_has_layout(draft) || draft->previous))
        return REFUSE("%s is not the prepared draft of a run", draft->folder);
    if (draft->previous)
        TRY(check_fingerprints(draft, draft->previous));
    if (!job_has_layout(draft))
        return STATUS_OK;
    TRY(extension_check(draft));

    AUTO_FREE char *data = run_path(run, RUN_DATA), *record = run_path(run, RUN_RECORD);
    const int status = publish(draft, data, record);
    if (status != STATUS_OK && !file_exists(record))
        ownership_remove(data, ARTIFACT_TOKENS);
    return status == STATUS_OK ? ownership_remove(draft->folder, ARTIFACT_DRAFT) : status;
}
