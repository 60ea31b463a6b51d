#include "reader/dataset/files/table.h"

#include "reader/dataset/files/cells.h"
#include "reader/dataset/rows/columns.h"

enum {
    HEADER_WITHIN_LINES = 20,
    MAX_HEADER_BYTES = 65536,
    ROWS_INSPECTED = 20,
    QUOTING_PROOF_BYTES = 1000000,
    MAX_NAME_BYTES = 40, /* of a column, when guessing whether a text is a table */
};
static const char DELIMITERS[] = ",;\t|";

struct csv_table {
    struct dialect dialect;
    json_t *names;         /* of the columns, as members_key() gives them */
    struct text_span body; /* what follows the header, while it is being looked for */
    size_t lines_above;
    const char *repeated_header;  /* the flag */
    bool is_fenced;               /* a Markdown fence opens above the header */
    bool doubts_quotes;           /* nothing has shown whether quotes are text */
    const char *doubted_line_end; /* the rows' own, until a cell has been seen to hold it */
};

static struct dialect padded(struct dialect dialect, bool is_padded)
{
    dialect.padded = is_padded;
    return dialect;
}

static json_t *names_of(const json_t *cells)
{
    json_t *names = json_array();
    for (size_t i = 0; i < cells_used(cells); i++) {
        AUTO_FREE char *name = members_key(span_without_mark(cells_at(cells, i)));
        json_array_append_new(names, json_string_nocheck(name));
    }
    return names;
}

static json_t *name_set(const json_t *names)
{
    json_t *set = json_object();
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_nocheck(set, cells_at(names, i).data, json_true());
    json_object_del(set, "");
    return set;
}

/* Reads the first line of `text` as a header. The caller releases the names. */
static struct csv_table header_at(struct text_span text, char delimiter)
{
    struct text_span line = span_head(span_line(text), MAX_HEADER_BYTES);
    struct csv_table table = {.dialect = {delimiter, .ends_at_return = span_ends(line, "\r")},
                              .body = span_after(text, line.length)};
    json_auto_t *cells = NULL;
    const bool parses = cells_read(&line, padded(table.dialect, true), &cells) == CELLS_OK;
    table.names = parses ? names_of(cells) : json_array();
    return table;
}

/* Under a line that could itself be the header, a cell such as "text" is more likely a value. */
static bool names_a_shape(const struct csv_table *table, const struct row_rules *rules,
                          bool may_be_data)
{
    json_auto_t *members = name_set(table->names);
    if (may_be_data)
        json_object_del(members, "text");
    columns_apply(rules->columns, members);
    return row_has_shape(members, rules->answer_optional && !may_be_data);
}

/* How many of the first rows have the header's width, or 0 unless most of them do. */
static size_t count_regular_rows(const struct csv_table *table)
{
    const size_t width = json_array_size(table->names);
    size_t regular = 0, rows = 0;
    for (struct text_span rest = table->body; rest.length > 0 && rows < ROWS_INSPECTED;) {
        json_auto_t *cells = NULL;
        const bool parses = cells_read(&rest, padded(table->dialect, true), &cells) == CELLS_OK;
        if (parses && (cells_used(cells) == 0 || starts_fence(cells_at(cells, 0))))
            continue;
        rows++;
        regular += parses && cells_used(cells) <= width && json_array_size(cells) >= width;
    }
    return 4 * regular > 3 * rows ? regular : 0;
}

/* The line under a Markdown table's header. */
static bool is_markdown_rule(struct text_span line)
{
    for (size_t i = 0; i < line.length; i++)
        if (!strchr("|-: \t\r\n", line.data[i]))
            return false;
    return line.length > 0 && memchr(line.data, '|', line.length) &&
           memchr(line.data, '-', line.length);
}

/* Prose has long phrases, and a space after its commas. */
static bool looks_like_names(const struct csv_table *table, struct text_span line)
{
    const char spaced[] = {table->dialect.delimiter, ' '};
    for (size_t i = 0; i < json_array_size(table->names); i++)
        if (cells_at(table->names, i).length > MAX_NAME_BYTES)
            return false;
    return !is_markdown_rule(line) && !memmem(line.data, line.length, spaced, sizeof spaced) &&
           !span_equal(line, span_line(table->body)) && !span_starts(line, "\t");
}

/* In a file that may be prose: a header must be borne out by the rows, or be a terse first line. */
static bool is_convincing(const struct csv_table *table, struct text_span line)
{
    return json_array_size(table->names) > 1 &&
           (count_regular_rows(table) > 0 ||
            (table->lines_above == 0 && looks_like_names(table, line)));
}

/* Takes the line with the most names among those that name a shape, since a title may be "Text". */
static struct csv_table find_header(struct text_span text, const char *delimiters,
                                    const struct row_rules *rules, bool is_table)
{
    struct csv_table best = {0};
    size_t widest[sizeof DELIMITERS] = {0}; /* of the lines so far, under each delimiter */
    for (size_t line = 0; line < HEADER_WITHIN_LINES && text.length > 0; line++) {
        for (const char *delimiter = delimiters; *delimiter; delimiter++) {
            struct csv_table found = header_at(text, *delimiter);
            const size_t width = json_array_size(found.names);
            const bool may_be_data = width > 1 && widest[delimiter - delimiters] >= width;
            widest[delimiter - delimiters] = size_max(widest[delimiter - delimiters], width);
            found.lines_above = line;
            if (width > json_array_size(best.names) && names_a_shape(&found, rules, may_be_data) &&
                (is_table || is_convincing(&found, span_line(text)))) {
                json_decref(best.names);
                best = found;
            } else {
                json_decref(found.names);
            }
        }
        if (json_array_size(best.names) > 1)
            break;
        text = span_after(text, span_line(text).length);
    }
    return best;
}

/* The names in the first line that could head a table of unknown columns, or NULL. */
static json_t *guess_names(struct text_span text, const char *delimiters, size_t least_rows)
{
    for (size_t line = 0; line < HEADER_WITHIN_LINES / 4 && text.length > 0; line++) {
        for (const char *delimiter = delimiters; *delimiter; delimiter++) {
            const struct csv_table found = header_at(text, *delimiter);
            json_auto_t *names = found.names;
            if (json_array_size(names) > 1 && looks_like_names(&found, span_line(text)) &&
                count_regular_rows(&found) >= least_rows)
                return json_incref(names);
        }
        text = span_after(text, span_line(text).length);
    }
    return NULL;
}

static int refuse_unknown_columns(const struct input *input, struct text_span text,
                                  const char *delimiters, bool is_table)
{
    json_auto_t *names = guess_names(text, delimiters, is_table ? 1 : 2);
    if (!names && !is_table)
        return STATUS_OK;
    if (!names)
        names = header_at(span_trim_start(text), delimiters[0]).names;
    size_t line = input_line(input);
    if (input_check_utf8(span_line(span_trim_start(text)), &line) != STATUS_OK)
        return REFUSE("%s, line %zu: %s", input_name(input), line, error_message());
    json_auto_t *members = name_set(names);
    (void)row_refuse_shape(members, "columns");
    return REFUSE("%s: %s. A table needs a header line; for plain text, add --data-format text",
                  input_name(input), error_message());
}

static int check_header(const struct csv_table *table, const json_t *columns)
{
    json_auto_t *members = json_object();
    for (size_t i = 0; i < json_array_size(table->names); i++) {
        const struct text_span name = cells_at(table->names, i);
        size_t line = 0;
        TRY(input_check_utf8(name, &line));
        if (name.length > 0 && json_object_get(members, name.data))
            return REFUSE("two columns are named '%s'; rename one", name.data);
        json_object_set(members, name.data, json_true());
    }
    return columns_check_present(columns, columns_present(columns, members));
}

/* Whether every delimiter of the first record is followed by a space. */
static bool is_padded(struct text_span text, struct dialect dialect)
{
    struct text_span again = text;
    json_auto_t *trimmed = NULL, *exact = NULL;
    if (cells_read(&text, padded(dialect, true), &trimmed) != CELLS_OK)
        return false;
    if (cells_read(&again, padded(dialect, false), &exact) != CELLS_OK)
        return true; /* a space before a quote */
    for (size_t i = 1; i < cells_used(exact); i++)
        if (!span_starts(cells_at(exact, i), " "))
            return false;
    return cells_used(exact) > 1;
}

/* Excel's "sep=;" line. */
static bool take_separator_line(struct text_span *text, char *delimiter)
{
    const struct text_span line = span_line(*text);
    const struct text_span inside = span_after(line, span_starts(line, "\""));
    if (inside.length < 6 || strncasecmp(inside.data, "sep=", 4) != 0)
        return false;
    *delimiter = inside.data[4];
    return true;
}

/* Whether a cell holds what only quotes could have kept in it. */
static bool needs_quotes(const json_t *cells)
{
    for (size_t i = 0; i < json_array_size(cells); i++)
        if (strpbrk(cells_at(cells, i).data, "\"\t\r\n"))
            return true;
    return false;
}

/* Whether each of several lines would be a whole row if quotes were text. */
static bool reads_as_several_rows(const struct csv_table *table, struct text_span source)
{
    size_t lines = 0;
    for (; source.length > 0; lines++) {
        json_auto_t *cells = NULL;
        cells_read(&source, (struct dialect){table->dialect.delimiter, .unquoted = true}, &cells);
        if (json_array_size(cells) != json_array_size(table->names))
            return false;
    }
    return lines > 1;
}

static bool proves_quoting(const struct csv_table *table, struct text_span source,
                           const json_t *cells)
{
    return cells_are_quoted(source, table->dialect) && needs_quotes(cells) &&
           !reads_as_several_rows(table, source);
}

/* Tabs are written both with CSV's quotes and with none. */
static bool is_quoting_in_doubt(const struct csv_table *table, struct text_span header)
{
    if (table->dialect.delimiter != '\t' || cells_are_quoted(header, table->dialect))
        return false;
    for (struct text_span rest = span_head(table->body, QUOTING_PROOF_BYTES); rest.length > 0;) {
        const struct text_span start = rest;
        json_auto_t *cells = NULL;
        if (cells_read(&rest, table->dialect, &cells) == CELLS_OK &&
            proves_quoting(table, span_head(start, start.length - rest.length), cells))
            return false;
    }
    return true;
}

static void settle_dialect(struct csv_table *table, struct text_span header,
                           const struct dataset_settings *settings)
{
    const char *quoting = settings->quoting;
    struct dialect *dialect = &table->dialect;
    dialect->unquoted = text_equal(quoting, "none");
    if (dialect->delimiter == '|' && is_markdown_rule(span_line(table->body)))
        table->body = span_after(table->body, span_line(table->body).length);
    dialect->padded = !quoting && is_padded(header, *dialect) && is_padded(table->body, *dialect);
    table->doubts_quotes = !quoting && is_quoting_in_doubt(table, header);
    table->repeated_header = settings->repeated_header;
    if (!settings->newlines)
        table->doubted_line_end = dialect->ends_at_return                ? "\r"
                                  : span_ends(span_line(header), "\r\n") ? "\r\n"
                                                                         : NULL;
}

int table_open(struct input *input, const struct dataset_settings *settings,
               const struct row_rules *rules, bool is_table, const char *delimiters,
               struct csv_table **table)
{
    struct text_span text;
    char declared[2] = {0};
    TRY(input_peek(input, &text));
    const bool declares = take_separator_line(&text, declared);
    delimiters = declares ? declared : delimiters ? delimiters : DELIMITERS;
    struct csv_table found = find_header(text, delimiters, rules, is_table || declares);
    if (!found.names)
        return refuse_unknown_columns(input, text, delimiters, is_table || declares);

    *table = allocate(1, sizeof **table);
    **table = found;
    struct text_span header = text;
    size_t title_lines = 0;
    for (size_t line = 0; line < found.lines_above; line++) {
        (*table)->is_fenced |= starts_fence(header);
        title_lines +=
            !span_is_blank(span_line(header)) && !starts_fence(header) && !(declares && line == 0);
        header = span_after(header, span_line(header).length);
    }
    if (title_lines > 0 && !is_table && !declares)
        return REFUSE(
            "%s, line %zu: this is either a table's header, under a title that is not to "
            "be trained, or a line of a text; add --data-format csv or --data-format text",
            input_name(input), found.lines_above + 1);
    if (title_lines > 0)
        warning("%s: the header is on line %zu; what stands above it is not used",
                input_name(input), found.lines_above + 1);
    settle_dialect(*table, header, settings);
    if ((*table)->dialect.padded)
        warning("%s has a space after each delimiter; spaces around unquoted cells are not used, "
                "unless you add --quoting csv",
                input_name(input));
    input_skip(input, (size_t)((*table)->body.data - text.data));
    if (check_header(*table, rules->columns) != STATUS_OK)
        return REFUSE("%s, line %zu: %s", input_name(input), found.lines_above + 1,
                      error_message());
    return STATUS_OK;
}

void table_close(struct csv_table *table)
{
    if (table)
        json_decref(table->names);
    free(table);
}

/* Joined files and printed pages repeat it. */
static bool repeats_header(const struct csv_table *table, const json_t *cells)
{
    if (cells_at(cells, 0).length > MAX_HEADER_BYTES / 256)
        return false;
    json_auto_t *names = names_of(cells);
    return json_equal(names, table->names);
}

static int make_row(const struct csv_table *table, const json_t *cells, struct file_record *record)
{
    const size_t width = json_array_size(table->names), count = json_array_size(cells);
    if (width == 1 && cells_used(cells) > 1)
        return REFUSE("the row has %zu cells, but the header has one; if its commas are text, add "
                      "--data-format tsv",
                      count);
    if (cells_used(cells) > width || count < width)
        return REFUSE(
            "the row has %zu cell%s, but the header has %zu; put quotes around a cell "
            "that holds the delimiter or a line break, or for prose, add --data-format text",
            count, count == 1 ? "" : "s", width);
    record->kind = RECORD_OBJECT;
    record->object = json_object();
    for (size_t i = 0; i < width; i++) {
        const char *name = cells_at(table->names, i).data;
        AUTO_FREE char *position = name[0] ? NULL : text_printf("column %zu", i + 1);
        json_object_set(record->object, position ? position : name, json_array_get(cells, i));
    }
    return STATUS_OK;
}

static int check_quoting(const struct csv_table *table, const struct input *input,
                         struct text_span source, const json_t *cells, size_t line)
{
    if (!table->doubts_quotes || !cells_are_quoted(source, table->dialect) ||
        proves_quoting(table, source, cells))
        return STATUS_OK;
    return REFUSE("%s, line %zu: a cell is in quotes, and tabs are written both with and without "
                  "quoting; add --quoting none if the quotes are text, or --quoting csv if not",
                  input_name(input), line);
}

static void warn_of_returns(struct csv_table *table, const struct input *input,
                            struct text_span source, size_t line)
{
    if (!table->doubted_line_end ||
        !span_has(span_without_line_end(source), table->doubted_line_end))
        return;
    warning("%s, line %zu: a cell has carriage returns, which stay in its text; if they are only "
            "how the file was saved, add --newlines lf",
            input_name(input), line);
    table->doubted_line_end = NULL;
}

static int check_not_header(const struct csv_table *table, const json_t *cells)
{
    if (table->repeated_header || !repeats_header(table, cells))
        return STATUS_OK;
    return REFUSE("the row equals the header; add --repeated-header skip if files were joined, or "
                  "--repeated-header keep if it is data");
}

static bool is_no_row(const struct csv_table *table, struct text_span source, struct text_span rest,
                      const json_t *cells)
{
    return cells_used(cells) == 0 ||
           (table->is_fenced && span_equal(span_trim(source), span_of("```")) &&
            span_is_blank(rest)) ||
           (text_equal(table->repeated_header, "skip") && repeats_header(table, cells));
}

/* Leaves the record empty for a blank row. */
static int read_record(struct csv_table *table, struct input *input, struct text_span text,
                       struct file_record *record)
{
    static const char QUOTE_ADVICE[] = "a quote is out of place or never closes; put quotes "
                                       "around the whole cell, and double those inside it, or "
                                       "if quotes are text in this table, add --quoting none";
    json_auto_t *cells = NULL;
    struct text_span rest = span_head(text, MAX_ROW_BYTES + 1);
    const enum cells_outcome outcome = cells_read(&rest, table->dialect, &cells);
    const struct text_span source = span_head(text, (size_t)(rest.data - text.data));
    if (source.length > MAX_ROW_BYTES)
        return input_refuse_long_row(input);
    record->line = input_line(input);
    record->bytes = source.length;
    input_skip(input, source.length);
    /* After a broken cell of several lines, nobody knows where the next row starts. */
    if (outcome != CELLS_OK && span_line(source).length < source.length)
        return REFUSE("%s, line %zu: %s", input_name(input), record->line, QUOTE_ADVICE);
    if (outcome == CELLS_OK)
        TRY(check_quoting(table, input, source, cells, record->line));
    warn_of_returns(table, input, source, record->line);
    if (outcome != CELLS_OK)
        record_set(record, RECORD_BAD, span_of(QUOTE_ADVICE));
    else if (is_no_row(table, source, rest, cells))
        return STATUS_OK;
    else if (input_check_utf8(source, &record->line) || check_not_header(table, cells) ||
             make_row(table, cells, record))
        record_set(record, RECORD_BAD, span_of(error_message()));
    return STATUS_OK;
}

int table_next(struct csv_table *table, struct input *input, struct file_record *record)
{
    while (record->kind == RECORD_NONE) {
        struct text_span text;
        TRY(input_peek(input, &text));
        if (text.length == 0)
            break;
        TRY(read_record(table, input, text, record));
    }
    return STATUS_OK;
}
