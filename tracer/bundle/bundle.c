#include "tracer/bundle/bundle.h"

#include "proto/formats/adapter_seal.h"
#include "proto/formats/staged_folder.h"
#include "proto/formats/versions.h"
#include "proto/run/job.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/digest.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "tracer/bundle/trace_copy.h"
#include "tracer/routing/format/checksums.h"
#include "tracer/routing/format/trace.h"
#include "tracer/run/results.h"
#include "tracer/run/scrub.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TEXT_LIMIT_BYTES = 256000000 };

struct bundle {
    const char *folder; /* where it is being written */
    const struct job *run;
    json_t *origins;  /* each file's name, to what made it */
    json_t *paths;    /* that the run is known to have used */
    json_t *adapters; /* each weights file's name in the run, to its SHA-256 */
};

/* Takes a name's place in the bundle. The caller frees *path. */
static int claim(const struct bundle *self, const char *name, char **path)
{
    *path = text_printf("%s/%s", self->folder, name);
    if (file_exists(*path) || strpbrk(name, "\\\r\n"))
        return REFUSE("the bundle cannot have %s: the name is taken, or SHA256SUMS cannot list it; "
                      "rename the file",
                      name);
    AUTO_FREE char *parent = text_printf("%.*s", (int)(strrchr(*path, '/') - *path), *path);
    return folder_create(parent);
}

static int add_text(struct bundle *self, const char *name, char *text, const char *origin)
{
    AUTO_FREE char *path = NULL;
    TRY(claim(self, name, &path));
    scrub_paths(text, self->paths);
    json_object_set_new(self->origins, name, json_string(origin));
    return file_publish(path, text, strlen(text));
}

static int add_json(struct bundle *self, const char *name, const json_t *value, const char *origin)
{
    json_auto_t *copy = json_deep_copy(value);
    scrub_strings(copy, self->paths); /* before any character of a path is escaped */
    AUTO_FREE char *json = json_dumps(copy, JSON_INDENT(2)), *text = text_printf("%s\n", json);
    return add_text(self, name, text, origin);
}

static int add_file(struct bundle *self, const char *name, const char *source, const char *origin)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;
    TRY(file_load(source, TEXT_LIMIT_BYTES, &text, &bytes));
    if (strlen(text) < bytes)
        return REFUSE(
            "%s is not UTF-8 text, so local paths cannot be taken out of it; leave it out", source);
    return add_text(self, name, text, origin);
}

/* `path` is within the run, and need not exist. */
static int add_from_run(struct bundle *self, const char *path, const char *origin)
{
    const char *name = path + strlen(self->run->folder) + 1;
    return file_exists(path) ? add_file(self, name, path, origin) : STATUS_OK;
}

static int add_traces(struct bundle *self, const char *name, const char *source, const char *origin)
{
    static const char *const FILES[] = {MANIFEST_FILE, RECORDS_FILE, TOKEN_VALUES_FILE,
                                        CHECKSUMS_FILE};
    AUTO_FREE char *out = NULL;
    TRY(claim(self, name, &out));
    json_auto_t *copies = json_array();
    TRY(traces_copy(source, out, false, copies));
    for (size_t i = 0; i < json_array_size(copies); i++) {
        const char *copy = json_string_value(json_array_get(copies, i)) + strlen(self->folder) + 1;
        for (size_t file = 0; file < COUNT_OF(FILES); file++) {
            AUTO_FREE char *listed = text_printf("%s/%s", copy, FILES[file]);
            AUTO_FREE char *path = text_printf("%s/%s", self->folder, listed);
            if (file_exists(path))
                json_object_set_new(self->origins, listed, json_string(origin));
        }
    }
    return STATUS_OK;
}

/* Shell commands may hold a secret, such as a webhook's address. */
static int add_settings(struct bundle *self)
{
    struct job run = *self->run;
    run.has_checksum = false; /* these two are of the whole record */
    run.signature = NULL;
    const char **commands[] = {&run.settings.notify, &run.settings.on_disk_away,
                               &run.settings.reader};
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        *commands[i] = *commands[i] ? "(removed)" : NULL;
    AUTO_FREE struct job_dataset *unquoted = allocate(run.dataset_count, sizeof *unquoted);
    for (size_t i = 0; i < run.dataset_count; i++) {
        unquoted[i] = run.datasets[i];
        unquoted[i].example = unquoted[i].skip_reasons = NULL;
        unquoted[i].metadata = NULL;
    }
    run.datasets = unquoted;
    json_auto_t *record = job_to_json(&run);
    return add_json(self, run_part_name(RUN_RECORD), record, "lazylora train");
}

static int add_variant(struct bundle *self, const char *home)
{
    static const enum run_part ADAPTERS[] = {RUN_ADAPTER, RUN_BEST};
    AUTO_FREE char *metrics = run_path(home, RUN_METRICS), *best = run_path(home, RUN_BEST_RECORD),
                   *config = run_file_path(home, RUN_ADAPTER, ADAPTER_CONFIG_NAME);
    TRY(add_from_run(self, metrics, "lazylora train"));
    TRY(add_from_run(self, best, "lazylora train"));
    TRY(add_from_run(self, config, "lazylora train"));
    for (size_t i = 0; i < COUNT_OF(ADAPTERS); i++) {
        AUTO_FREE char *path = run_file_path(home, ADAPTERS[i], ADAPTER_MODEL_NAME);
        if (!file_exists(path))
            continue;
        AUTO_FREE char *folder = run_path(home, ADAPTERS[i]);
        TRY(adapter_seal_verify(folder));
        struct digest digest;
        TRY(digest_file(path, &digest));
        json_object_set_new(self->adapters, path + strlen(self->run->folder) + 1,
                            json_string(digest.hex));
    }
    return STATUS_OK;
}

static int is_json(const struct dirent *entry)
{
    return text_equal(strrchr(entry->d_name, '.'), ".json");
}

static int add_evaluation(struct bundle *self, const char *path)
{
    json_auto_t *record = NULL;
    TRY(file_load_json(path, &record));
    json_auto_t *paths = scrub_known_paths(record);
    scrub_strings(record, paths);
    return add_json(self, path + strlen(self->run->folder) + 1, record, "lazylora eval");
}

static int add_evaluations(struct bundle *self)
{
    AUTO_FREE char *folder = run_path(self->run->folder, RUN_EVALUATIONS);
    AUTO_FREE struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_json, alphasort);
    int status = STATUS_OK;
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = text_printf("%s/%s", folder, entries[i]->d_name);
        status = status == STATUS_OK ? add_evaluation(self, path) : status;
        free(entries[i]);
    }
    return status;
}

static int add_extra(struct bundle *self, const char *given)
{
    AUTO_FREE char *path = realpath(given, NULL);
    struct stat facts;
    if (!path || stat(path, &facts) != 0)
        return REFUSE("cannot open %s: %m; check --add", given);
    AUTO_FREE char *name = text_printf("added%s", strrchr(path, '/'));
    return (S_ISDIR(facts.st_mode) ? add_traces : add_file)(self, name, path, "added with --add");
}

static int add_index_and_sums(struct bundle *self)
{
    json_auto_t *index =
        json_pack("{s:i, s:s, s:O, s:O}", "format", BUNDLE_FORMAT, "version", LAZYLORA_VERSION,
                  "files", self->origins, "adapter_sha256", self->adapters);
    TRY(add_json(self, "bundle.json", index, "lazylora evidence"));
    AUTO_FREE char *sums_path = text_printf("%s/" CHECKSUMS_FILE, self->folder);
    struct staged_file sums;
    TRY(staged_open(&sums, sums_path));
    int status = STATUS_OK;
    for (void *at = json_object_iter(self->origins); at && status == STATUS_OK;
         at = json_object_iter_next(self->origins, at)) {
        AUTO_FREE char *path = text_printf("%s/%s", self->folder, json_object_iter_key(at));
        struct digest digest;
        status = digest_file(path, &digest);
        if (status == STATUS_OK &&
            dprintf(sums.fd, "%s  %s\n", digest.hex, json_object_iter_key(at)) < 0)
            status = file_cannot_write(sums_path);
    }
    return staged_finish(&sums, status);
}

static int fill(struct bundle *self, struct text_list extras)
{
    for (size_t i = 0; i < extras.count; i++)
        TRY(add_extra(self, extras.at[i]));
    TRY(add_settings(self));
    AUTO_FREE char *held_out = run_path(self->run->folder, RUN_HELD_OUT);
    TRY(add_from_run(self, held_out, "lazylora train"));
    for (size_t i = 0; i < self->run->adapter_count; i++) {
        AUTO_FREE char *home = job_adapter_home(self->run, i);
        TRY(add_variant(self, home));
    }
    TRY(add_evaluations(self));
    AUTO_FREE char *traces = run_path(self->run->folder, RUN_TRACES);
    if (!folder_is_vacant(traces))
        TRY(add_traces(self, "traces", traces, "lazylora train --trace"));
    return add_index_and_sums(self);
}

int bundle_write(const char *run, struct text_list extras, const char *out, json_t **names)
{
    TRY(folder_check_vacant(out));
    AUTO_JOB struct job job = {0};
    TRY(job_open(run, &job));
    struct staged_folder staged;
    TRY(staged_folder_open(&staged, out));
    json_auto_t *origins = json_object(), *adapters = json_object();
    json_auto_t *record = job_to_json(&job), *paths = scrub_known_paths(record);
    struct bundle self = {staged.partial_path, &job, origins, paths, adapters};
    *names = json_incref(origins);
    return staged_folder_finish(&staged, fill(&self, extras));
}
