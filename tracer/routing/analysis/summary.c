#include "tracer/routing/analysis/summary.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/output.h"
#include "tracer/routing/analysis/ranking.h"

#include <glib.h>

enum { GROUPS_SHOWN = 8, PAIRS_SHOWN = 6, PARTICULAR_SHOWN = 4, COLUMN_LIMIT = 8 };

/* Lines of cells between tabs, which are printed in columns. */
static void add_line(GPtrArray *lines, const char *format, ...) PRINTF_LIKE(2, 3);
static void add_line(GPtrArray *lines, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *line = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_ptr_array_add(lines, g_strsplit(line, "\t", COLUMN_LIMIT));
}

static size_t width_of(const char *text)
{
    size_t width = 0;
    for (; *text; text = g_utf8_next_char(text))
        if (!g_unichar_iszerowidth(g_utf8_get_char(text)))
            width += g_unichar_iswide(g_utf8_get_char(text)) ? 2 : 1;
    return width;
}

static void print_columns(GPtrArray *lines)
{
    size_t widths[COLUMN_LIMIT] = {0};
    char ***cells = (char ***)lines->pdata;
    for (size_t line = 0; line < lines->len; line++)
        for (size_t column = 0; cells[line][column]; column++)
            widths[column] = size_max(widths[column], width_of(cells[line][column]));
    for (size_t line = 0; line < lines->len; line++) {
        for (size_t column = 0; cells[line][column]; column++) {
            const char *cell = cells[line][column];
            printf("%s%*s", cell,
                   cells[line][column + 1] ? (int)(widths[column] - width_of(cell)) + 2 : 0, "");
        }
        putchar('\n');
        g_strfreev(cells[line]);
    }
    putchar('\n');
    g_ptr_array_set_size(lines, 0);
}

/* On one line, and with no tab. The caller frees. */
static char *text_in(const json_t *row, const char *key)
{
    char *text = text_printf("%s", field_text(row, key) ? field_text(row, key) : "");
    output_make_printable(g_strdelimit(text, "\n", '?'));
    return text;
}

struct figure_text {
    char text[64];
};

static struct figure_text figure_in(const json_t *row, const char *key, int decimals)
{
    struct figure_text figure = {"-"};
    if (json_is_number(json_object_get(row, key)))
        snprintf(figure.text, sizeof figure.text, "%.*f", decimals, field_real(row, key));
    return figure;
}

static void print_groups(const json_t *groups, GPtrArray *lines)
{
    add_line(lines, "group\trows\ttokens\tloss\ttoken alone\tits halves (at random)\tthe rest");
    for (size_t i = 0; i < size_min(json_array_size(groups), GROUPS_SHOWN); i++) {
        const json_t *row = json_array_get(groups, i);
        AUTO_FREE char *name = text_in(row, "group");
        add_line(lines, "%s\t%zu\t%zu\t%s\t%s\t%s (%s to %s)\t%s", name, field_size(row, "rows"),
                 field_size(row, "tokens"), figure_in(row, "loss", 3).text,
                 figure_in(row, "token_alone", 2).text, figure_in(row, "halves", 4).text,
                 figure_in(row, "halves_low", 4).text, figure_in(row, "halves_high", 4).text,
                 figure_in(row, "from_rest", 4).text);
    }
    if (json_array_size(groups) > GROUPS_SHOWN)
        add_line(lines, "%zu more", json_array_size(groups) - GROUPS_SHOWN);
    print_columns(lines);
}

static void print_pairs(const json_t *divergences, GPtrArray *lines)
{
    struct ranked farthest[PAIRS_SHOWN] = {0};
    size_t pairs = 0;
    for (size_t i = 0; i < json_array_size(divergences); i++) {
        const json_t *row = json_array_get(divergences, i);
        if (text_equal(field_text(row, "a"), field_text(row, "b")))
            continue;
        pairs++;
        ranking_offer(farthest, PAIRS_SHOWN,
                      (struct ranked){1 + field_real(row, "divergence"), i, 0});
    }
    if (!pairs)
        return;
    add_line(lines, "%s\t\tdivergence (95%% interval)\tthe halves' range",
             pairs > PAIRS_SHOWN ? "farthest" : "pair");
    for (size_t i = 0; i < size_min(pairs, PAIRS_SHOWN); i++) {
        const json_t *row = json_array_get(divergences, farthest[i].item);
        AUTO_FREE char *a = text_in(row, "a"), *b = text_in(row, "b");
        add_line(lines, "%s\t%s\t%s (%s to %s)\t%s", a, b, figure_in(row, "divergence", 4).text,
                 figure_in(row, "low", 4).text, figure_in(row, "high", 4).text,
                 field_text(row, "verdict"));
    }
    print_columns(lines);
}

/* The first of each group. */
static void print_particular(const json_t *experts, GPtrArray *lines)
{
    if (!json_array_size(experts))
        return;
    add_line(lines, "particular to\tlayer\texpert\tits tokens\tthe rest's\ttakes most");
    const char *last = NULL;
    for (size_t i = 0; i < json_array_size(experts) && lines->len <= PARTICULAR_SHOWN; i++) {
        const json_t *row = json_array_get(experts, i);
        if (text_equal(last, field_text(row, "group")))
            continue;
        last = field_text(row, "group");
        AUTO_FREE char *name = text_in(row, "group"), *tokens = text_in(row, "takes");
        add_line(lines, "%s\t%zu\t%zu\t%.0f%%\t%.0f%%\t%s", name, field_size(row, "layer"),
                 field_size(row, "expert"), 100 * field_real(row, "share"),
                 100 * field_real(row, "share_in_rest"), tokens);
    }
    print_columns(lines);
}

void print_summary(const json_t *study)
{
    const json_t *groups = json_object_get(study, "groups");
    const json_t *first = json_array_get(json_object_get(study, "traces"), 0);
    size_t tokens = 0;
    for (size_t i = 0; i < json_array_size(groups); i++)
        tokens += field_size(json_array_get(groups, i), "tokens");
    printf("%zu tokens in %zu group%s; each takes %zu of %zu experts at %zu layers\n\n", tokens,
           json_array_size(groups), json_array_size(groups) == 1 ? "" : "s",
           field_size(first, "top_k"), field_size(first, "experts"),
           json_array_size(json_object_get(first, "layers")));
    g_autoptr(GPtrArray) lines = g_ptr_array_new();
    print_groups(groups, lines);
    print_pairs(json_object_get(study, "divergence"), lines);
    print_particular(json_object_get(study, "particular"), lines);
    puts("Distances are Jensen-Shannon divergences in bits, as means over the layers.\n"
         "'token alone' is 1 if a token's id decides its experts, and 0 if it says nothing.");
    printf("--table NAME%s prints one table, and --all the others too.\n",
           json_object_get(study, "shift") ? ", such as shift," : "");
}
