#include "tracer/routing/recording/existing_traces.h"

#include "proto/util/alloc.h"
#include "proto/util/cursor.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "tracer/routing/format/checksums.h"
#include "tracer/routing/format/manifest.h"
#include "tracer/run/results.h"

#include <dirent.h>

json_t *trace_origin(const struct job *job)
{
    const char *adapter =
        job_trains(job) || !job->adapter_count ? NULL : job->adapters[0].fingerprint;
    return json_pack("{s:s?, s:s?}", "model_fingerprint", job->model.fingerprint,
                     "adapter_fingerprint", adapter);
}

static bool holds(const char *folder, const char *name)
{
    AUTO_FREE char *path = text_printf("%s/%s", folder, name);
    return file_exists(path);
}

static int refuse_folder(const char *folder, const char *what)
{
    return REFUSE("%s holds %s; choose another --out, or remove it", folder, what);
}

static bool agree_on(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static int check_origin(const struct job *job, const char *folder, json_t **manifest)
{
    if (manifest_load(folder, manifest) != STATUS_OK || !field_text(*manifest, "model_fingerprint"))
        return refuse_folder(folder, "a trace that does not say which model and adapter made it");
    json_auto_t *origin = trace_origin(job);
    if (!agree_on(*manifest, origin, "model_fingerprint"))
        return refuse_folder(folder, "a trace of another model");
    if (agree_on(*manifest, origin, "adapter_fingerprint"))
        return STATUS_OK;
    return refuse_folder(folder, field_text(*manifest, "adapter_fingerprint")
                                     ? "a trace of another adapter"
                                     : "a trace of the base model");
}

static int check_replaceable(const struct sources *sources, size_t group)
{
    AUTO_FREE char *folder = sources_folder(sources, group);
    if (holds(folder, CHECKSUMS_FILE))
        return refuse_folder(folder, "files with a " CHECKSUMS_FILE);
    if (!holds(folder, MANIFEST_FILE) && !holds(folder, RECORDS_FILE) &&
        !holds(folder, TOKEN_VALUES_FILE))
        return STATUS_OK;
    json_auto_t *manifest = NULL;
    TRY(check_origin(sources->job, folder, &manifest));
    AUTO_EXCERPT struct excerpt excerpt = {0};
    TRY(sources_excerpt(sources, group, &excerpt));
    const json_t *traced = json_object_get(manifest, "ids");
    bool same = json_array_size(traced) == excerpt.tokens;
    for (size_t i = 0; same && i < excerpt.tokens; i++)
        same = json_integer_value(json_array_get(traced, i)) == excerpt.ids[i];
    return same ? STATUS_OK : refuse_folder(folder, "a trace of another text");
}

/* A trace hides any below it, and an older one beside the new would pass for one of them. */
static int check_neighbours(const struct sources *sources, const char *out)
{
    json_auto_t *earlier = json_array();
    if (trace_find(out, earlier) != STATUS_OK)
        return STATUS_OK;
    const bool is_single = holds(out, RECORDS_FILE);
    if (is_single != sources_are_single(sources))
        return REFUSE(
            "%s already holds %s, and this job would write %s there; choose another --out", out,
            is_single ? "a trace" : "a folder of traces", is_single ? "several" : "a single one");
    for (size_t i = 0; i < json_array_size(earlier); i++) {
        json_auto_t *manifest = NULL;
        TRY(check_origin(sources->job, json_string_value(json_array_get(earlier, i)), &manifest));
    }
    return STATUS_OK;
}

int existing_traces_check(const struct sources *sources)
{
    TRY(check_neighbours(sources, sources->job->settings.out));
    for (size_t group = 0; group < sources->group_count; group++)
        TRY(check_replaceable(sources, group));
    return STATUS_OK;
}

int existing_traces_drop_steps(const struct job *job, size_t first)
{
    AUTO_FREE char *traces = run_path(job->folder, RUN_TRACES);
    DIR *listing = opendir(traces);
    int status = STATUS_OK;
    for (const struct dirent *entry;
         listing && status == STATUS_OK && (entry = readdir(listing));) {
        const char *at = entry->d_name;
        size_t step = 0;
        if (!take_text(&at, RUN_STEP_PREFIX) || !take_number(&at, &step) || *at || step < first)
            continue;
        AUTO_FREE char *folder = run_trace_path(job->folder, step);
        status = folder_remove(folder);
    }
    if (listing)
        closedir(listing);
    return status;
}
