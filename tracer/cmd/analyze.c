#include "proto/cli/command.h"
#include "proto/util/alloc.h"
#include "proto/util/cursor.h"
#include "tracer/routing/analysis/listing.h"
#include "tracer/routing/analysis/pruning.h"
#include "tracer/routing/analysis/summary.h"

// clang-format off
#define ANALYZE_FLAGS(FLAG) \
    FLAG(TEXT, table, "NAME", \
         "only this table: groups, divergence, divergence_layers, token_alone, together, " \
         "expert_tokens, tokens, layers, prefix, summary, locality, cache, load, massive; for " \
         "several groups also particular, comparison, overlap, overlap_layers, overlap_matrix, " \
         "hot_sets, hot_sets_each, shift") \
    FLAG(SWITCH, all, "print the tables, and not a summary, also for several rows or traces") \
    FLAG(SWITCH, json, "print the tables as one JSON object, or that of --table as JSON Lines") \
    FLAG(SWITCH, csv, "print one table as CSV: that of --table, or the layers") \
    FLAG(TEXT, layer, "LIST", "only these layers, such as 3,10-12, in tokens and expert_tokens") \
    FLAG(TEXT, keep, "PERCENT,...", \
         "in place of tables: for each share of the experts, a set of the others, which were used " \
         "least, for 'lazylora eval --without-experts'") \
    FLAG(INCLUDE, analysis, analysis_flags)
// clang-format on

DECLARE_FLAGS(analyze_flags, ANALYZE_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora analyze",
    "Prints the statistics of traces, or of folders of them. Each trace is a group.",
    "lazylora analyze traces --table particular", "DIR...", .flags = analyze_flags_table};

static bool is_listed(const struct statistics_table *table)
{
    return table == &TABLES[TABLE_TOKENS] || table == &TABLES[TABLE_EXPERT_TOKENS];
}

static int check_flags(const struct analyze_flags *flags, const struct statistics_table *table)
{
    if (flags->table && !table)
        return REFUSE("there is no table '%s'; 'lazylora analyze --help' lists them", flags->table);
    if (flags->json && flags->csv)
        return REFUSE("--json and --csv contradict each other; give one");
    if (flags->all && (table || flags->csv))
        return REFUSE("--all prints every table; leave out --csv and --table");
    if (flags->keep && (table || flags->all || flags->json || flags->csv))
        return REFUSE("--keep prints no table; leave out --table, --all, --json and --csv");
    if (flags->layer && !is_listed(table))
        return REFUSE("--layer goes with --table tokens or --table expert_tokens; leave it out");
    return STATUS_OK;
}

static enum table_style style_of(const struct analyze_flags *flags)
{
    return flags->json ? STYLE_JSON : flags->csv ? STYLE_CSV : STYLE_MARKDOWN;
}

static int list(const struct analyze_flags *flags, const json_t *folders,
                const struct analysis_options *options, const struct statistics_table *table)
{
    bool layers[LAYER_LIMIT], has_any = false;
    memset(layers, !flags->layer, sizeof layers);
    if (flags->layer && !choose_ranges(flags->layer, LAYER_LIMIT, layers))
        return REFUSE("--layer takes numbers and ranges, such as 3,10-12, not '%s'", flags->layer);
    AUTO_STUDY struct study study = {0};
    TRY(study_open(folders, options, STUDY_OPENED, &study));
    for (size_t i = 0; i < study.count * LAYER_LIMIT; i++)
        has_any |= layers[i % LAYER_LIMIT] &&
                   study.profiles[i / LAYER_LIMIT].group.trace.places[i % LAYER_LIMIT].tokens;
    if (!has_any)
        return REFUSE("no trace has experts at --layer %s; --table layers shows which have",
                      flags->layer);
    return table == &TABLES[TABLE_TOKENS]
               ? list_tokens(&study, layers, style_of(flags))
               : list_expert_tokens(&study, layers, options->top, style_of(flags));
}

static int list_sets(const char *keep, const json_t *folders,
                     const struct analysis_options *options)
{
    struct kept_shares shares = {0};
    TRY(kept_shares_parse(keep, &shares));
    AUTO_STUDY struct study study = {0};
    TRY(study_open(folders, options, STUDY_COUNTED, &study));
    return print_least_used(&study, &shares);
}

static int print_study(const struct analyze_flags *flags, const json_t *study,
                       const struct statistics_table *table)
{
    if (table && table->compares && !json_object_get(study, table->name))
        return REFUSE("the table '%s' needs several traces with a layer in common: exactly two for "
                      "'comparison', of one text (or --paired) for 'shift', and up to 400,000 "
                      "pairs times layers for the overlaps",
                      table->name);
    const json_t *groups = json_object_get(study, "groups");
    const bool is_one_text =
        json_array_size(groups) == 1 && field_size(json_array_get(groups, 0), "rows") == 1;
    if (flags->csv || (flags->json && table))
        print_table(study, table ? table : &TABLES[TABLE_LAYERS], style_of(flags));
    else if (flags->json)
        print_json(study);
    else if (table || flags->all || is_one_text)
        print_markdown(study, table);
    else
        print_summary(study);
    return STATUS_OK;
}

static int run(const struct analyze_flags *flags)
{
    const struct statistics_table *table = table_named(flags->table);
    TRY(check_flags(flags, table));
    json_auto_t *folders = json_array();
    for (size_t i = 0; i < flags->operands.count; i++)
        TRY(trace_find(flags->operands.at[i], folders));
    const struct analysis_options options = analysis_options_from(&flags->analysis);
    if (flags->keep)
        return list_sets(flags->keep, folders, &options);
    if (is_listed(table))
        return list(flags, folders, &options, table);
    json_auto_t *study = NULL;
    TRY(study_traces(folders, &options, &study));
    return print_study(flags, study, table);
}

COMMAND_MAIN(COMMAND, analyze_flags, run)
