#include "pipelines/configure/draft.h"

#include "pipelines/configure/agreement.h"
#include "pipelines/configure/commands.h"
#include "pipelines/configure/continuity.h"
#include "pipelines/configure/kept_work.h"
#include "pipelines/configure/outputs.h"
#include "pipelines/configure/rules.h"
#include "pipelines/configure/run_config.h"
#include "pipelines/configure/scratch_place.h"
#include "pipelines/configure/trust.h"
#include "proto/cluster/ranks.h"
#include "proto/run/job.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <glib.h>
#include <sys/random.h>
#include <unistd.h>

enum { ID_DIGITS = 16 };

/* The id becomes part of a path. */
static int check_stored(const struct job *job, const char *path)
{
    if (!job_trains(job) || !job_has_layout(job) || !job->id || strlen(job->id) != ID_DIGITS ||
        strspn(job->id, "0123456789abcdef") != ID_DIGITS)
        return REFUSE("%s does not describe a training run; choose another folder", path);
    return STATUS_OK;
}

static int load_previous(const char *run, bool must_exist, const struct settings *typed,
                         struct job *draft)
{
    AUTO_FREE char *path = run_path(run, RUN_RECORD);
    if (!must_exist && !file_exists(path))
        return outputs_check_new_run(run);
    draft->previous = allocate(1, sizeof *draft->previous);
    TRY(job_open(run, draft->previous));
    TRY(check_stored(draft->previous, path));
    TRY(trust_admit(draft->previous, run, typed));
    return outputs_check_run(run);
}

/* The stored settings, with what was typed this time laid over them. */
static struct settings resumed_settings(struct settings settings, const struct settings *typed)
{
    if (!settings.given.threads)
        settings.threads = 0;
    if (typed->given.cache)
        settings.no_cache = false;
    if (typed->given.steps || typed->given.epochs) { /* either takes the other's place */
        settings.steps = settings.epochs = 0;
        settings.given.steps = settings.given.epochs = false;
    }
    const bool began_with_threads = settings.given.threads;
    settings_overlay(typed, &settings);
    settings.given.threads = began_with_threads; /* else they follow the machine again next time */
    settings.repositories = typed->repositories;
    return settings;
}

static const char *new_id(void)
{
    uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, 0) < 0)
        bits = (uint64_t)(clock_now() * 1e9);
    AUTO_FREE char *id = text_printf("%016jx", (uintmax_t)bits);
    return intern_text(id);
}

/* Under mpirun, a rank that has no copy of the run may get one from another. */
static int find_run(const char *run, const struct settings *typed, struct job *draft)
{
    TRY(load_previous(run, draft->from_folder && ranks_count() == 1, typed, draft));
    if (draft->previous) {
        AUTO_FREE char *earlier = scratch_earlier_place(draft->previous, run);
        draft->earlier_scratch = intern_text(earlier);
        draft->id = draft->previous->id;
    }
    if (ranks_count() == 1)
        return STATUS_OK;
    TRY(agreement_meet(run, typed, draft));
    return draft->from_folder && !draft->previous ? load_previous(run, true, typed, draft)
                                                  : STATUS_OK;
}

/* The caller frees. */
static char *draft_scratch(const struct job *draft)
{
    if (job_trains(draft)) {
        /* Until the commit moves it, so that the budget counts the room that it already has. */
        const char *earlier = draft->earlier_scratch;
        AUTO_FREE char *place = scratch_place(draft);
        return text_printf("%s", earlier && folders_share_disk(earlier, place) ? earlier : place);
    }
    const char *fast = draft->settings.scratch;
    const char *temporary = getenv("TMPDIR") && getenv("TMPDIR")[0] ? getenv("TMPDIR") : "/var/tmp";
    AUTO_FREE char *parent = path_absolute(fast ? fast : temporary);
    /* The script's pid in the name lets a later job remove what a killed one left. */
    return text_printf("%s/lazylora-job.%d.%s", parent, getppid(), draft->id);
}

int draft_from_arguments(int argc, char **argv, struct job *draft)
{
    const struct job_command *command = job_command(argv[0]);
    if (!command)
        return REFUSE("there is no job '%s'", argv[0]);
    struct command_line line = {argc, argv, .typed = {.run = NULL}};
    const struct settings *typed = &line.typed;
    TRY(command_parse(&command->spec, argc, argv, &line.typed));

    *draft = (struct job){.kind = command->kind,
                          .version = LAZYLORA_VERSION,
                          .id = new_id(),
                          .from_folder = command->spec.bit == FOR_RESUME};
    AUTO_FREE char *named = draft->from_folder ? path_absolute(typed->operands.at[0]) : NULL;
    const char *asked = named ? named : typed->run;
    AUTO_FREE char *run = asked ? run_rank_path(asked, ranks_own()) : NULL;
    if (job_trains(draft))
        TRY(run ? find_run(run, typed, draft)
                : REFUSE("--run DIR is required; see 'lazylora train --help'"));
    draft->settings =
        draft->from_folder ? resumed_settings(draft->previous->settings, typed) : *typed;
    draft->settings.run = intern_text(run);
    if (draft->previous)
        run_config_accept_choices(draft->previous, &draft->settings);
    TRY(rules_apply(&line, draft));
    TRY(outputs_check(draft));
    if (draft->previous)
        TRY(continuity_check_settings(draft));
    AUTO_FREE char *scratch = draft_scratch(draft);
    draft->scratch = intern_text(scratch);
    if (!g_utf8_validate(scratch, -1, NULL))
        return REFUSE("TMPDIR is not UTF-8; give --scratch");
    kept_work_find(draft);
    return STATUS_OK;
}
