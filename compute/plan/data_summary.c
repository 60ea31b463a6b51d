#include "compute/plan/data_summary.h"

#include "proto/formats/thinking_mode.h"
#include "proto/util/alloc.h"
#include "proto/util/output.h"

static void print_count(size_t rows, const char *what, FILE *out)
{
    if (rows)
        fprintf(out, "  %-10s %zu %s\n", "", rows, what);
}

/* `text` may be NULL. */
static void print_lines(const char *title, const char *text, FILE *out)
{
    for (; text && *text; title = "") {
        const size_t length = strcspn(text, "\n");
        output_printf(out, "  %-10s %.*s\n", title, (int)length, text);
        text += length + (text[length] == '\n');
    }
}

void data_summary_print(const struct job_dataset *facts, FILE *out)
{
    const size_t examples = facts->rows - facts->pairs;
    fprintf(out, "  %-10s %zu %s%s, %zu tokens, %zu with loss; median length %zu, longest %zu\n",
            facts->purpose == PURPOSE_HELD_OUT ? "held out" : "data", examples,
            facts->pairs == examples ? "pair" : "row", examples == 1 ? "" : "s", facts->tokens,
            facts->label_tokens, facts->median_length, facts->longest);
    if (facts->is_set_aside)
        fprintf(out,
                "  %-10s set aside from --data, and not trained; --hold-out 0 trains every row\n",
                "");
    if (facts->shortest)
        fprintf(out, "  %-10s shortest %zu; 9 rows in 10 have at most %zu tokens\n", "",
                facts->shortest, facts->p90_length);
    print_count(facts->bad_rows, "with a false label", out);
    print_count(facts->rows_weighted, "with a weight other than 1", out);
    print_count(facts->pairs_alike, "left out, whose answers are equal as far as they are taken",
                out);
    print_count(facts->rows_dropped, "left out as too long", out);
    print_count(facts->rows_unwanted, "left out for a false label or a weight of 0", out);
    print_count(facts->rows_empty, "left out as empty", out);
    print_count(facts->rows_with_surrogates, "with U+FFFD for half a surrogate pair", out);
    const size_t cut = facts->rows_cut, idle = facts->rows_without_labels;
    const size_t duplicates = facts->duplicates, skipped = facts->rows_skipped;
    if (cut || idle || duplicates || skipped)
        fprintf(out, "  %-10s %zu cut, %zu with nothing to train, %zu duplicates, %zu skipped\n",
                "", cut, idle, duplicates, skipped);
    print_lines("skipped", facts->skip_reasons, out);
    const char *name = NULL;
    json_t *sample = NULL;
    json_object_foreach (facts->metadata, name, sample)
        output_printf(out, "  %-10s %s is not trained: %s\n", "metadata", name,
                      json_is_string(sample) ? json_string_value(sample) : "");
    AUTO_FREE char *advice = thinking_mode_advice(facts->serving);
    print_lines("thinking", advice, out);
    print_lines("example", facts->example, out);
}
