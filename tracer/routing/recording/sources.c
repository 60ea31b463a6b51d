#include "tracer/routing/recording/sources.h"

#include "proto/util/alloc.h"

#include <fnmatch.h>
#include <glib.h>

enum { STEM_LIMIT_BYTES = 200, VALUE_LIMIT_CHARACTERS = 50 };

/* A file of --data, or a value of --group-by. */
struct source {
    char *stem;
    size_t rows, rows_named;
};

static json_t *read_line(struct sources *sources, size_t number)
{
    if (!sources->texts)
        return NULL;
    if (number < sources->next_line) {
        rewind(sources->texts);
        sources->next_line = 0;
    }
    AUTO_FREE char *line = NULL;
    for (size_t capacity = 0; sources->next_line <= number; sources->next_line++)
        if (getline(&line, &capacity, sources->texts) < 0)
            return NULL;
    return json_loads(line, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
}

static struct text_list paths_of(const struct sources *sources)
{
    return sources->job->dataset_count ? sources->job->datasets[0].paths : (struct text_list){0};
}

static const json_t *value_of(const struct sources *sources, size_t source)
{
    return json_array_get(json_object_get(sources->head, "names"), source);
}

static char *stem_of_path(const char *path)
{
    const char *name = basename(path);
    name += strspn(name, ".-");
    const char *dot = strrchr(name, '.');
    const size_t length = dot ? (size_t)(dot - name) : strlen(name);
    if (length == 0 || length > STEM_LIMIT_BYTES)
        return text_printf("input");
    return text_printf("%.*s", (int)length, name);
}

/* A name that any disk takes, and that is neither hidden nor like a flag. */
static char *stem_of_value(const char *value)
{
    const glong characters = MIN(g_utf8_strlen(value, -1), VALUE_LIMIT_CHARACTERS);
    char *stem =
        text_printf("%.*s", (int)(g_utf8_offset_to_pointer(value, characters) - value), value);
    g_strdelimit(stem, "/\\:*?\"<>|\n\t", '_');
    if (stem[0] == '.' || stem[0] == '-')
        stem[0] = '_';
    return stem;
}

/* Whether another's names could meet this one's: a/x.txt and b/x.txt, or x-2.txt and the second row
   of x.jsonl, or x.1.txt and the first of two called x. Case is ignored, as some disks ignore it.
 */
static bool is_contested(const struct source *all, size_t count, size_t index, bool each_row)
{
    const char *stem = all[index].stem;
    for (size_t other = 0; other < count; other++) {
        const size_t length = strlen(all[other].stem);
        if (other != index && strncasecmp(stem, all[other].stem, length) == 0 &&
            (!stem[length] || (each_row && all[other].rows > 1 && stem[length] == '-') ||
             (stem[length] == '.' && other + 1 == strtoul(stem + length + 1, NULL, 10) &&
              is_contested(all, count, other, each_row))))
            return true;
    }
    return fnmatch("@(sockets|trace.bin|trace.json|tokens.safetensors|SHA256SUMS|run.json)", stem,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static void name_groups(struct sources *sources, const struct token_row *rows, size_t count)
{
    const struct text_list paths = paths_of(sources);
    const struct settings *settings = &sources->job->settings;
    AUTO_FREE struct source *all = allocate(count, sizeof *all);
    for (size_t i = 0; i < count; i++)
        all[i].stem = settings->group_by ? stem_of_value(json_string_value(value_of(sources, i)))
                                         : stem_of_path(paths.at[i]);
    for (size_t row = 0; row < sources->data.totals.rows; row++)
        all[rows[row].source].rows++;
    for (struct row_group *group = sources->groups; group < sources->groups + sources->group_count;
         group++) {
        const size_t index = rows[group->first_row].source;
        struct source *source = &all[index];
        AUTO_FREE char *unique = is_contested(all, count, index, settings->each_row)
                                     ? text_printf("%s.%zu", source->stem, index + 1)
                                     : text_printf("%s", source->stem);
        group->name = source->rows > group->rows
                          ? text_printf("%s-%zu", unique, ++source->rows_named)
                          : text_printf("%s", unique);
        group->path = !settings->group_by ? paths.at[index] : paths.count == 1 ? *paths.at : NULL;
    }
    for (size_t i = 0; i < count; i++)
        free(all[i].stem);
}

static int find_groups(struct sources *sources)
{
    const struct settings *settings = &sources->job->settings;
    const size_t row_count = sources->data.totals.rows;
    const size_t count = settings->group_by
                             ? json_array_size(json_object_get(sources->head, "names"))
                             : paths_of(sources).count;
    AUTO_FREE struct token_row *rows = allocate(row_count, sizeof *rows);
    TRY(token_file_rows(&sources->data, 0, row_count, rows));
    sources->group_count = settings->each_row ? row_count : count;
    sources->groups = allocate(sources->group_count, sizeof *sources->groups);
    sources->next_rows = allocate(row_count, sizeof *sources->next_rows);
    for (size_t row = 0; row < row_count; row++) {
        if (rows[row].source >= count)
            return FAIL("%s does not belong to this job; prepare it again", sources->data.path);
        struct row_group *group = &sources->groups[settings->each_row ? row : rows[row].source];
        *(group->rows++ ? &sources->next_rows[group->last_row] : &group->first_row) = row;
        group->last_row = row;
        group->tokens += rows[row].length;
    }
    name_groups(sources, rows, count);
    return STATUS_OK;
}

int sources_open(struct sources *sources, const struct job *job)
{
    AUTO_FREE char *texts_path = run_path(job->folder, RUN_TEXTS);
    AUTO_FREE char *tokens_path = job_dataset_path(job, 0);
    *sources = (struct sources){.job = job, .texts = fopen(texts_path, "re")};
    sources->head = read_line(sources, 0);
    TRY(token_file_open(tokens_path, &sources->data));
    TRY(find_groups(sources));
    const size_t most = RECORD_REQUEST_LIMIT / size_max(job->shape.top_k, 1);
    for (size_t i = 0; i < sources->group_count; i++)
        if (sources->groups[i].tokens > most)
            return REFUSE("%s has %zu tokens, and a trace of this model holds %zu; divide it, or "
                          "give --max-tokens",
                          sources->groups[i].name, sources->groups[i].tokens, most);
    return STATUS_OK;
}

void sources_close(struct sources *sources)
{
    if (sources->texts)
        fclose(sources->texts);
    token_file_close(&sources->data);
    for (size_t i = 0; i < sources->group_count; i++)
        free(sources->groups[i].name);
    free(sources->groups);
    free(sources->next_rows);
    json_decref(sources->head);
}

bool sources_are_single(const struct sources *sources)
{
    return sources->group_count == 1 && !sources->job->settings.group_by;
}

char *sources_folder(const struct sources *sources, size_t group)
{
    const char *out = sources->job->settings.out;
    return sources_are_single(sources) ? text_printf("%s", out)
                                       : text_printf("%s/%s", out, sources->groups[group].name);
}

int sources_excerpt(const struct sources *sources, size_t group, struct excerpt *excerpt)
{
    *excerpt = excerpt_allocate(sources->groups[group].rows, sources->groups[group].tokens);
    size_t index = sources->groups[group].first_row, first = 0;
    for (size_t i = 0; i < excerpt->row_count; i++, index = sources->next_rows[index]) {
        struct token_row row;
        TRY(token_file_row(&sources->data, index, &row));
        AUTO_FREE int32_t *labels = allocate(row.length, sizeof *labels);
        TRY(token_file_read(&sources->data, &row, (int32_t *)excerpt->ids + first, labels));
        for (size_t token = 1; token < row.length; token++)
            excerpt->trained[first + token] = labels[token] != LABEL_MASKED ? 1 : 0;
        excerpt->rows[i] = (struct excerpt_row){row.offset, row.length};
        first += row.length;
    }
    return STATUS_OK;
}

void sources_describe(struct sources *sources, size_t group, const struct excerpt *excerpt,
                      json_t *manifest)
{
    const struct row_group *own = &sources->groups[group];
    const struct settings *settings = &sources->job->settings;
    json_object_set_new(manifest, "tag", json_string(settings->tag ? settings->tag : own->name));
    json_object_set_new(manifest, "source", own->path ? json_string(own->path) : json_null());
    if (own->rows == 1)
        json_object_set_new(manifest, "text", read_line(sources, own->first_row + 1));
    if (settings->group_by)
        json_object_update_new(manifest, json_pack("{s:s, s:O}", "group_by", settings->group_by,
                                                   "group", value_of(sources, group)));
    const json_t *known = json_object_get(sources->head, "spellings");
    json_auto_t *spellings = json_object();
    for (size_t token = 0; token < excerpt->tokens && json_object_size(known); token++) {
        char key[16];
        snprintf(key, sizeof key, "%u", excerpt->ids[token]);
        json_object_set(spellings, key, json_object_get(known, key));
    }
    if (json_object_size(spellings))
        json_object_set(manifest, "spellings", spellings);
}
