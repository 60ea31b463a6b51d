#include "tracer/routing/analysis/study.h"

#include "proto/util/alloc.h"
#include "proto/util/progress.h"
#include "tracer/routing/analysis/comparison.h"
#include "tracer/routing/analysis/divergence.h"
#include "tracer/routing/analysis/particular.h"

enum { NAME_DEPTH_LIMIT = 16 };
/* The matrix of overlaps grows with the square of the traces: this is 92 traces of Kimi K3. */
enum { MATRIX_CELL_LIMIT = 400000 };

struct analysis_options analysis_options_from(const struct analysis_flags *flags)
{
    return (struct analysis_options){flags->prefix, flags->massive, flags->overload,
                                     flags->paired, flags->top,     flags->part};
}

static int check_comparable(const struct trace *first, const struct trace *trace)
{
    if (trace->experts != first->experts || trace->top_k != first->top_k)
        return REFUSE("%s routes to %zu of %zu experts and %s to %zu of %zu; analyse traces of "
                      "different models apart",
                      first->folder, first->top_k, first->experts, trace->folder, trace->top_k,
                      trace->experts);
    return STATUS_OK;
}

static int add_group(struct study *study, const char *folder, enum token_part part,
                     const struct analysis_options *options, enum study_depth depth)
{
    struct trace_profile *profile = &study->profiles[study->count++];
    TRY(group_open(folder, options->prefix, part, &profile->group));
    TRY(check_comparable(&study->profiles->group.trace, &profile->group.trace));
    if (depth != STUDY_OPENED)
        TRY(depth == STUDY_COUNTED ? profile_count(profile) : profile_measure(profile, options));
    json_object_del(profile->group.trace.manifest, "token_norms"); /* most of its memory */
    return STATUS_OK;
}

static int add_trace(struct study *study, const char *folder,
                     const struct analysis_options *options, enum study_depth depth)
{
    bool has_both = false;
    if (text_equal(options->part, "each"))
        TRY(group_has_both_parts(folder, &has_both));
    const bool prompts = has_both || text_equal(options->part, "prompt");
    const bool answers = has_both || text_equal(options->part, "answer");
    if (prompts)
        TRY(add_group(study, folder, PART_PROMPT, options, depth));
    if (answers || !prompts)
        TRY(add_group(study, folder, answers ? PART_ANSWER : PART_ALL, options, depth));
    return STATUS_OK;
}

static bool names_clash(const struct study *study)
{
    for (size_t a = 0; a < study->count; a++)
        for (size_t b = 0; b < a; b++) {
            const struct trace *one = &study->profiles[a].group.trace,
                               *other = &study->profiles[b].group.trace;
            if (text_equal(one->name, other->name) && !text_equal(one->folder, other->folder))
                return true;
        }
    return false;
}

/* The last `names` names of a path, or as many as it has. */
static const char *path_tail(const char *path, size_t names)
{
    const char *at = path + strlen(path);
    while (at > path && (at[-1] != '/' || --names > 0))
        at--;
    return at + strspn(at, "/");
}

static void rename_trace(struct trace *trace, char *name)
{
    free(trace->name);
    trace->name = name;
}

/* Such as before/en and after/en: no more of their paths than tells them apart. */
static void name_groups(const struct study *study)
{
    static const char *const ENDINGS[] = {"", ":prompt", ":answer"};
    for (size_t names = 2; names <= NAME_DEPTH_LIMIT && names_clash(study); names++)
        for (size_t i = 0; i < study->count; i++) {
            struct trace *trace = &study->profiles[i].group.trace;
            rename_trace(trace, text_printf("%s", path_tail(trace->folder, names)));
        }
    for (struct trace_profile *profile = study->profiles; profile < study->profiles + study->count;
         profile++) {
        rename_trace(&profile->group.trace,
                     text_printf("%s%s", profile_name(profile), ENDINGS[profile->group.part]));
        json_object_set_new(profile->section, "name", json_string(profile_name(profile)));
    }
}

int study_open(const json_t *folders, const struct analysis_options *options,
               enum study_depth depth, struct study *study)
{
    const size_t count = json_array_size(folders);
    *study = (struct study){.profiles = allocate(2 * count, sizeof *study->profiles)};
    struct progress progress = progress_start("analyze");
    int status = STATUS_OK;
    for (size_t i = 0; i < count && status == STATUS_OK; i++) {
        progress_update(&progress, (double)i / (double)count, NULL);
        status = add_trace(study, json_string_value(json_array_get(folders, i)), options, depth);
    }
    progress_clear(&progress);
    if (status == STATUS_OK)
        name_groups(study);
    return status;
}

void study_close(struct study *study)
{
    for (size_t i = 0; i < study->count; i++)
        profile_free(&study->profiles[i]);
    free(study->profiles);
}

int study_tables(const struct study *study, const struct analysis_options *options, json_t **tables)
{
    const struct trace_profile *profiles = study->profiles;
    const size_t count = study->count;
    *tables = json_pack("{s:[]}", "traces");
    for (size_t i = 0; i < count; i++)
        json_array_append(json_object_get(*tables, "traces"), profiles[i].section);
    TRY(compare_divergences(profiles, count, *tables));
    if (count < 2)
        return STATUS_OK;
    TRY(find_particular_experts(profiles, count, options->top, *tables));
    if (count == 2)
        compare_two(&profiles[0], &profiles[1], *tables);
    if (count * (count + 1) / 2 * profiles->group.trace.layer_count <= MATRIX_CELL_LIMIT)
        compare_overlaps(profiles, count, *tables);
    compare_hot_sets(profiles, count, *tables);
    return compare_shifts(profiles, count, options->paired, *tables);
}

int study_traces(const json_t *folders, const struct analysis_options *options, json_t **tables)
{
    AUTO_STUDY struct study study = {0};
    TRY(study_open(folders, options, STUDY_MEASURED, &study));
    return study_tables(&study, options, tables);
}
