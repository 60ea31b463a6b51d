#include "reader/dataset/split.h"

#include "proto/formats/staged_folder.h"
#include "proto/formats/versions.h"
#include "proto/util/digest.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "reader/dataset/dataset.h"

#include <fcntl.h>
#include <math.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum destination { TO_NOWHERE, TO_TRAIN, TO_HELDOUT };

/* The hashes are seeded, so sorting by them is the shuffle, whatever order the files had. */
struct entry {
    uint64_t prompt_hash, row_hash;
    uint64_t offset; /* of its line in the spool */
    uint32_t bytes;
    enum destination destination;
};

struct division {
    const struct split_request *request;
    const char *folder;
    int spool; /* a nameless file with the rows that passed the filters */
    uint64_t spool_bytes;
    GString *line;
    GArray *entries;
    size_t too_short, too_long, unlabelled, duplicates;
};

static struct entry *entries_of(const struct division *division)
{
    return &g_array_index(division->entries, struct entry, 0);
}

static size_t first_judged(const struct example *example)
{
    size_t at = 1;
    while (at < example->length && !example_trains(example, at))
        at++;
    return at;
}

static uint64_t row_hash(const struct example *example, uint64_t seed)
{
    seed += example->marks.side == SIDE_BAD;
    for (; example; example = example->rejected)
        seed = XXH3_64bits_withSeed(example->ids, example->length * sizeof *example->ids, seed);
    return seed;
}

/* The tokens before the last answer; all of them for a text. 0 if nothing is trained. */
static size_t prompt_length(const struct example *example)
{
    size_t at = example->length;
    if (example->marks.side != SIDE_NONE)
        return first_judged(example);
    while (at > 1 && example->labels[at - 1] == LABEL_MASKED)
        at--;
    if (at <= 1)
        return 0;
    while (at > 1 && example->labels[at - 1] != LABEL_MASKED)
        at--;
    return at > 1 ? at : example->length;
}

static bool passes_filters(struct division *division, const struct example *example)
{
    const struct split_request *request = division->request;
    if (example->length < request->min_length)
        division->too_short++;
    else if (request->max_length > 0 && example->longest > request->max_length)
        division->too_long++;
    else if (prompt_length(example) == 0)
        division->unlabelled++;
    else
        return true;
    return false;
}

static int take_example(void *context, const struct example *example)
{
    struct division *division = context;
    if (!passes_filters(division, example))
        return STATUS_OK;
    GString *line = division->line;
    g_string_truncate(line, 0);
    string_add(line, example->json);
    g_string_append(line, "\n");
    const uint64_t seed = division->request->seed, offset = division->spool_bytes;
    const struct entry entry = {
        XXH3_64bits_withSeed(example->ids, prompt_length(example) * sizeof *example->ids, seed),
        row_hash(example, seed), offset, (uint32_t)line->len, TO_NOWHERE};
    g_array_append_val(division->entries, entry);
    division->spool_bytes += line->len;
    return file_write_at(division->spool, line->str, line->len, offset, division->folder);
}

static int compare_row_hashes(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    if (a->row_hash != b->row_hash)
        return a->row_hash < b->row_hash ? -1 : 1;
    return a->offset < b->offset ? -1 : 1;
}

static int compare_prompt_hashes(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    if (a->prompt_hash != b->prompt_hash)
        return a->prompt_hash < b->prompt_hash ? -1 : 1;
    return compare_row_hashes(a, b);
}

/* Keeps the first of the rows that have the same tokens. */
static void drop_duplicates(struct division *division)
{
    struct entry *entries = entries_of(division);
    g_array_sort(division->entries, compare_row_hashes);
    size_t kept = 0;
    for (size_t i = 0; i < division->entries->len; i++)
        if (kept == 0 || entries[i].row_hash != entries[kept - 1].row_hash)
            entries[kept++] = entries[i];
    division->duplicates = division->entries->len - kept;
    g_array_set_size(division->entries, (guint)kept);
}

/* Rows with one prompt stay together: a group that would overfill the held-out set is trained. */
static int assign_rows(struct division *division)
{
    const struct split_request *request = division->request;
    struct entry *entries = entries_of(division);
    g_array_sort(division->entries, compare_prompt_hashes);
    const double share = fmax(1, round(request->heldout * (double)division->entries->len));
    const size_t wanted = (size_t)(request->heldout < 1 ? share : request->heldout);
    const size_t train_limit = request->train_rows > 0 ? request->train_rows : SIZE_MAX;
    size_t held = 0, trained = 0;
    for (size_t first = 0, end = 0; first < division->entries->len; first = end) {
        while (end < division->entries->len &&
               entries[end].prompt_hash == entries[first].prompt_hash)
            end++;
        const bool is_held = held + (end - first) <= wanted;
        for (size_t i = first; i < end && (is_held || trained < train_limit); i++) {
            entries[i].destination = is_held ? TO_HELDOUT : TO_TRAIN;
            held += is_held;
            trained += !is_held;
        }
    }
    if (held == 0 || trained == 0)
        return REFUSE("%u distinct rows cannot give %zu held-out rows and a train set with other "
                      "prompts; change --heldout, or loosen --min-length and --max-length",
                      division->entries->len, wanted);
    if (held < wanted)
        warning("held out %zu rows, not %zu, so that rows with one prompt stay together", held,
                wanted);
    if (request->train_rows > trained)
        warning("only %zu rows are left to train on, not %zu", trained, request->train_rows);
    return STATUS_OK;
}

/* The hash is null for a pipe, which cannot be read again. */
static int add_sha256(const char *path, json_t *description)
{
    struct stat facts;
    struct digest digest;
    json_object_set_new(description, "sha256", json_null());
    if (text_equal(path, "-") || stat(path, &facts) != 0 || !S_ISREG(facts.st_mode))
        return STATUS_OK;
    TRY(digest_file(path, &digest));
    json_object_set_new(description, "sha256", json_string(digest.hex));
    return STATUS_OK;
}

static int copy_rows(struct division *division, enum destination destination,
                     const struct staged_file *file, size_t *rows)
{
    uint64_t written = 0;
    for (size_t i = 0; i < division->entries->len; i++) {
        const struct entry *entry = &entries_of(division)[i];
        if (entry->destination != destination)
            continue;
        char *line = g_string_set_size(division->line, entry->bytes)->str;
        TRY(file_read_at(division->spool, line, entry->bytes, entry->offset, division->folder));
        TRY(file_write_at(file->fd, line, entry->bytes, written, file->path));
        written += entry->bytes;
        ++*rows;
    }
    return STATUS_OK;
}

static int write_set(struct division *division, enum destination destination, const char *name,
                     json_t *manifest)
{
    AUTO_FREE char *file_name = text_printf("%s.jsonl", name);
    AUTO_FREE char *path = text_printf("%s/%s", division->folder, file_name);
    struct staged_file file;
    size_t rows = 0;
    TRY(staged_open(&file, path));
    TRY(staged_finish(&file, copy_rows(division, destination, &file, &rows)));
    json_t *description = json_pack("{s:s, s:I}", "file", file_name, "rows", (json_int_t)rows);
    json_object_set_new(manifest, name, description);
    return add_sha256(path, description);
}

static int describe_request(const struct split_request *request, json_t *manifest)
{
    json_t *settings = json_pack("{s:f}", "heldout", request->heldout), *sources = json_array();
    json_object_set_new(manifest, "settings", settings);
    json_object_set_new(manifest, "sources", sources);
    field_set_size(settings, "seed", request->seed);
    field_set_size(settings, "train_rows", request->train_rows);
    field_set_size(settings, "min_length", request->min_length);
    field_set_size(settings, "max_length", request->max_length);
    json_object_update_new(settings, dataset_settings_to_json(request->data.settings));
    for (size_t i = 0; i < request->data.paths.count; i++) {
        const char *path = request->data.paths.at[i];
        json_t *source = json_pack("{s:s}", "file", basename(path));
        json_array_append_new(sources, source);
        TRY(add_sha256(path, source));
    }
    return STATUS_OK;
}

static void describe_drops(const struct division *division, size_t bad_rows, json_t *manifest)
{
    size_t surplus = 0;
    for (size_t i = 0; i < division->entries->len; i++)
        surplus += entries_of(division)[i].destination == TO_NOWHERE;
    json_t *dropped = json_object();
    field_set_size(dropped, "bad", bad_rows);
    field_set_size(dropped, "too_short", division->too_short);
    field_set_size(dropped, "too_long", division->too_long);
    field_set_size(dropped, "without_labels", division->unlabelled);
    field_set_size(dropped, "duplicates", division->duplicates);
    field_set_size(dropped, "surplus", surplus);
    json_object_set_new(manifest, "dropped", dropped);
}

static int fill_folder(struct division *division, json_t *manifest)
{
    AUTO_FREE char *spool_path = text_printf("%s/rows", division->folder);
    AUTO_CLOSE int spool = open(spool_path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (spool < 0 || unlink(spool_path) != 0)
        return FAIL("cannot write in %s: %m", division->folder);
    division->spool = spool;
    struct data_request whole_rows = division->request->data;
    whole_rows.max_length = 0;
    whole_rows.date = "2025-09-30"; /* tokens decide the sets, which must not change by the day */
    const struct dataset_reader reader = {DATASET_WHOLE_ROWS, take_example, .context = division};
    struct dataset_counts counts;
    TRY(dataset_read(&whole_rows, &reader, &counts));
    if (division->entries->len == 0)
        return REFUSE("no row is left: %zu are too short, %zu too long and %zu have no label; "
                      "loosen --min-length and --max-length",
                      division->too_short, division->too_long, division->unlabelled);
    division->unlabelled += counts.rows_unwanted + counts.rows_empty + counts.pairs_alike;
    drop_duplicates(division);
    TRY(assign_rows(division));
    TRY(describe_request(division->request, manifest));
    describe_drops(division, counts.rows_skipped, manifest);
    TRY(write_set(division, TO_TRAIN, "train", manifest));
    TRY(write_set(division, TO_HELDOUT, "heldout", manifest));
    AUTO_FREE char *path = text_printf("%s/manifest.json", division->folder);
    return file_publish_json(path, manifest);
}

int split_dataset(const struct split_request *request, const char *out_dir, json_t **manifest)
{
    if (request->heldout <= 0 ||
        (request->heldout > 1 && request->heldout != floor(request->heldout)))
        return REFUSE("--heldout takes a share between 0 and 1, or a whole number of rows");
    struct staged_folder staged;
    TRY(staged_folder_open(&staged, out_dir));
    json_auto_t *made = json_pack("{s:i}", "version", SPLIT_FORMAT);
    struct division division = {.request = request,
                                .folder = staged.partial_path,
                                .line = g_string_new(NULL),
                                .entries = g_array_new(FALSE, FALSE, sizeof(struct entry))};
    const int status = fill_folder(&division, made);
    g_array_unref(division.entries);
    string_free(division.line);
    TRY(staged_folder_finish(&staged, status));
    *manifest = json_incref(made);
    return STATUS_OK;
}
