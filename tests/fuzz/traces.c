/* Parts: the choices below; trace.bin, trace.json and SHA256SUMS; then perhaps a second trace's two
   files; then the first's tokens.safetensors, and a value for --keep. Or the choices, and a list of
   requests to convert. */
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "tests/fuzz/harness/harness.h"
#include "tracer/bundle/trace_copy.h"
#include "tracer/report/routing.h"
#include "tracer/routing/analysis/listing.h"
#include "tracer/routing/analysis/pruning.h"
#include "tracer/routing/analysis/study.h"
#include "tracer/routing/analysis/summary.h"
#include "tracer/routing/format/convert.h"

enum { ACTION, PREFIX, PAIRED, OUTPUT, PART, TOP_K = PREFIX, PASSES = PAIRED };
enum { ANALYZE, COPY, CONVERT, ACTIONS };
enum { RECORDS = 1, MANIFEST, SUMS, OTHER_RECORDS, OTHER_MANIFEST, TOKENS, KEEP };

/* The statistics take time in proportion to the experts, and hold no surprise in large numbers. */
enum { ANALYSED_EXPERTS = 1024 };

static bool is_sound(const char *folder, size_t *experts)
{
    struct trace trace;
    bool sound = accepted(trace_open(folder, 0, &trace));
    for (size_t layer = 0; sound && layer < LAYER_LIMIT; layer++) {
        AUTO_RECORD struct routing_record record = {0};
        sound = !trace.places[layer].tokens || accepted(trace_read(&trace, layer, &record));
    }
    *experts = trace.experts;
    trace_close(&trace);
    return sound;
}

static void list(const json_t *folders, const struct analysis_options *options)
{
    bool layers[LAYER_LIMIT];
    memset(layers, true, sizeof layers);
    AUTO_STUDY struct study study = {0};
    if (accepted(study_open(folders, options, STUDY_OPENED, &study)) &&
        accepted(list_tokens(&study, layers, STYLE_CSV)))
        accepted(list_expert_tokens(&study, layers, options->top, STYLE_CSV));
}

static void list_sets(const json_t *folders, const struct analysis_options *options,
                      struct part keep)
{
    AUTO_FREE char *text = text_of(keep);
    struct kept_shares shares = {0};
    AUTO_STUDY struct study study = {0};
    if (accepted(kept_shares_parse(text, &shares)) &&
        accepted(study_open(folders, options, STUDY_COUNTED, &study)))
        accepted(print_least_used(&study, &shares));
}

static void analyze(const struct parts *input)
{
    size_t experts = 0;
    if (!is_sound("traces/a", &experts) || experts > ANALYSED_EXPERTS)
        return;
    static const char *const PARTS[] = {"all", "prompt", "answer", "each"};
    const struct analysis_options options = analysis_options_from(
        &(struct analysis_flags){.part = PARTS[choice(input, PART, COUNT_OF(PARTS))],
                                 .prefix = choice(input, PREFIX, 4),
                                 .top = 2,
                                 .massive = 2,
                                 .overload = 3,
                                 .paired = choice(input, PAIRED, 2)});
    const size_t output = choice(input, OUTPUT, 4);
    json_auto_t *folders = json_array(), *page = json_object(), *study = NULL;
    MUST(trace_find("traces", folders));
    if (output == 1)
        list(folders, &options);
    else if (output == 2)
        accepted(report_add_study(folders, &options, page));
    else if (output == 3)
        list_sets(folders, &options, input->at[KEEP]);
    if (output || !accepted(study_traces(folders, &options, &study)))
        return;
    print_markdown(study, NULL);
    print_summary(study);
    print_table(study, &TABLES[TABLE_MASSIVE], STYLE_CSV);
    print_json(study);
}

static void convert(const struct parts *input)
{
    static const char *const PASS_RULES[] = {"auto", "last", "join"};
    const struct request_layout layout = {16, 1 + choice(input, TOP_K, 3),
                                          PASS_RULES[choice(input, PASSES, 3)]};
    size_t experts = 0;
    put_file("requests", input->at[RECORDS]);
    if (accepted(requests_convert("requests", &layout, "converted")))
        REQUIRE(is_sound("converted", &experts));
}

void fuzz(const struct parts *input)
{
    const size_t action = choice(input, ACTION, ACTIONS);
    if (action == CONVERT) {
        convert(input);
        return;
    }
    MUST(folder_create("traces/a"));
    MUST(folder_create("traces/b"));
    put_file("traces/a/" RECORDS_FILE, input->at[RECORDS]);
    put_file("traces/a/" MANIFEST_FILE, input->at[MANIFEST]);
    put_file("traces/a/tokens.safetensors", input->at[TOKENS]);
    put_file("traces/a/SHA256SUMS", input->at[SUMS]);
    put_file("traces/b/" RECORDS_FILE, input->at[OTHER_RECORDS]);
    put_file("traces/b/" MANIFEST_FILE, input->at[OTHER_MANIFEST]);
    json_auto_t *copies = json_array();
    size_t experts = 0;
    if (action == ANALYZE)
        analyze(input);
    else if (accepted(traces_copy("traces/a", "copy", choice(input, PAIRED, 2), copies)))
        REQUIRE(is_sound(json_string_value(json_array_get(copies, 0)), &experts));
}
