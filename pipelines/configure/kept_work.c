#include "pipelines/configure/kept_work.h"

#include "pipelines/configure/scratch_place.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"

#include <unistd.h>
#include <xxhash.h>

static void add_paths(json_t *list, struct text_list paths)
{
    json_array_append_new(list, member_to_json(MEMBER_TEXTS, &paths));
}

/* NULL for a job that keeps none. The caller frees. */
static char *place_of(const struct job *draft)
{
    const struct settings *settings = &draft->settings;
    const char *name = strrchr(draft->scratch, '/');
    if (!name || settings->converses ||
        (draft->kind != JOB_EVAL && draft->kind != JOB_GENERATE && draft->kind != JOB_TRACE))
        return NULL;
    json_auto_t *command = json_pack("[I, s?, o]", (json_int_t)geteuid(), settings->adapter,
                                     settings_that_shape(settings, 1U << draft->kind));
    add_paths(command, settings->model);
    add_paths(command, settings->adapters);
    add_paths(command, settings->data);
    AUTO_FREE char *text = json_dumps(command, JSON_COMPACT);
    return text_printf("%.*s/lazylora-%s.%016jx", (int)(name - draft->scratch), draft->scratch,
                       job_kind_name(draft->kind), (uintmax_t)XXH3_64bits(text, strlen(text)));
}

void kept_work_find(struct job *draft)
{
    AUTO_FREE char *place = place_of(draft);
    draft->kept_work = intern_text(place);
    AUTO_JOB struct job stopped = {0};
    if (place && !draft->settings.afresh && job_open(place, &stopped) == STATUS_OK)
        draft->chat_date = stopped.chat_date;
}

/* NULL if nothing has. Interned texts are the same, or both absent, if their addresses are. */
static const char *what_has_changed(const struct job *before, const struct job *now)
{
    if (before->version != now->version || !job_has_layout(before))
        return "lazylora";
    if (before->model.fingerprint != now->model.fingerprint ||
        before->model.stamp != now->model.stamp)
        return "the model";
    bool is_same = before->adapter_count == now->adapter_count;
    for (size_t i = 0; is_same && i < now->adapter_count; i++)
        is_same = before->adapters[i].fingerprint == now->adapters[i].fingerprint &&
                  before->adapters[i].spec.scale == now->adapters[i].spec.scale;
    if (!is_same)
        return "an adapter";
    is_same = before->dataset_count == now->dataset_count;
    for (size_t i = 0; is_same && i < now->dataset_count; i++)
        is_same = before->datasets[i].fingerprint == now->datasets[i].fingerprint;
    return is_same ? NULL : "the input";
}

/* The record goes first, since it vouches for the rest. */
static int forget(const char *place)
{
    static const enum run_part PARTS[] = {RUN_RECORD, RUN_SPOOL, RUN_LOGS};
    for (size_t i = 0; i < COUNT_OF(PARTS); i++) {
        AUTO_FREE char *path = run_path(place, PARTS[i]);
        TRY(folder_remove(path));
    }
    return scratch_empty(place);
}

int kept_work_adopt(struct job *draft)
{
    const char *place = draft->kept_work;
    if (!place || !job_is_surveyed(draft) || draft->previous)
        return REFUSE("%s is not the draft of a job that keeps its work", draft->folder);
    draft->scratch = place;
    draft->keeps_work = true;
    AUTO_JOB struct job stopped = {0};
    const bool has_work = !draft->settings.afresh && job_open(place, &stopped) == STATUS_OK;
    const char *changed = has_work ? what_has_changed(&stopped, draft) : NULL;
    if (changed)
        warning("%s has changed since this command was stopped, so it starts again", changed);
    if (!has_work || changed) {
        TRY(forget(place));
        return job_save(draft);
    }
    output_printf(stderr, "going on from the last finished layer, in %s; --afresh starts again\n",
                  place);
    draft->previous = allocate(1, sizeof stopped);
    *draft->previous = stopped;
    stopped = (struct job){0};
    return job_save(draft);
}
