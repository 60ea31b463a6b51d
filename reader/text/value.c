#include "reader/text/value.h"

#include <stdio.h>

static const char NUMBER_MARK = '\xFF'; /* never in UTF-8 */
enum { MAX_PLAIN_DIGITS = 18 };

size_t value_string_length(struct text_span text)
{
    const char *end = text.data + text.length, *quote = text.data;
    while ((quote = memchr(quote + 1, '"', (size_t)(end - quote - 1)))) {
        const char *escapes = quote;
        while (escapes[-1] == '\\')
            escapes--;
        if ((quote - escapes) % 2 == 0)
            return (size_t)(quote - text.data) + 1;
    }
    return text.length;
}

static size_t skip_digits(struct text_span text, size_t at)
{
    while (at < text.length && text.data[at] >= '0' && text.data[at] <= '9')
        at++;
    return at;
}

static bool has_at(struct text_span text, size_t at, const char *choices)
{
    return at < text.length && text.data[at] && strchr(choices, text.data[at]);
}

/* The length of the number that `text` starts with, or 0. */
static size_t number_length(struct text_span text, bool *plain)
{
    const size_t first = text.data[0] == '-';
    const size_t whole = skip_digits(text, first);
    size_t end = whole;
    if (has_at(text, end, ".") && skip_digits(text, end + 1) > end + 1)
        end = skip_digits(text, end + 1);
    const size_t exponent = end + 1 + has_at(text, end + 1, "+-");
    if (has_at(text, end, "eE") && skip_digits(text, exponent) > exponent)
        end = skip_digits(text, exponent);
    *plain = end == whole && whole - first <= MAX_PLAIN_DIGITS && !span_starts(text, "-0");
    return whole > first ? end : 0;
}

/* Checks the limits. If a number's spelling must be kept, makes a copy of the text in which each
   such number is a real that gives its offset. */
static int scan(struct text_span text, GString *copy)
{
    size_t depth = 0, containers = 0, commas = 0, copied = 0;
    for (size_t at = 0, step = 0; at < text.length; at += size_max(step, 1)) {
        const char letter = text.data[at];
        bool plain = true;
        step = 0;
        if (letter == '"')
            step = value_string_length(span_after(text, at));
        else if (letter == '-' || (letter >= '0' && letter <= '9'))
            step = number_length(span_after(text, at), &plain);
        else if (letter == '[' || letter == '{')
            depth++, containers++;
        else if ((letter == ']' || letter == '}') && depth > 0)
            depth--;
        commas += letter == ',';
        if (letter == 'N' && span_starts(span_after(text, at), "NaN")) {
            string_add(copy, (struct text_span){text.data + copied, at - copied});
            g_string_append(copy, "null");
            copied = at + strlen("NaN");
        }
        if (depth > MAX_NESTING || containers > MAX_CONTAINERS || commas >= MAX_VALUES)
            return REFUSE("the JSON is over one of the limits: %d levels of nesting, %d lists and "
                          "objects, %d values; simplify or divide the row",
                          MAX_NESTING, MAX_CONTAINERS, MAX_VALUES);
        if (step > 0 && !plain) {
            string_add(copy, (struct text_span){text.data + copied, at - copied});
            g_string_append(copy, " ");
            string_add_integer(copy, (int64_t)at);
            g_string_append(copy, ".0 ");
            copied = at + step;
        }
    }
    if (copied > 0)
        string_add(copy, span_after(text, copied));
    return STATUS_OK;
}

/* Returns a new reference to `value`, with its reals turned back into their spellings. */
static json_t *restore_numbers(json_t *value, struct text_span text)
{
    if (json_is_real(value)) {
        const struct text_span rest = span_after(text, (size_t)json_real_value(value));
        bool plain = false;
        AUTO_FREE char *marked =
            text_printf("%c%.*s", NUMBER_MARK, (int)number_length(rest, &plain), rest.data);
        return json_string_nocheck(marked);
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_set_new(value, i, restore_numbers(json_array_get(value, i), text));
    for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
        json_object_iter_set_new(value, at, restore_numbers(json_object_iter_value(at), text));
    return json_incref(value);
}

int value_parse(struct text_span text, json_t **value, size_t *line)
{
    g_autoptr(GString) copy = g_string_new(NULL);
    TRY(scan(text, copy));
    const struct text_span source = copy->len ? string_span(copy) : text;
    const size_t options = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY;
    json_error_t problem;
    json_auto_t *parsed = json_loadb(source.data, source.length, options, &problem);
    if (!parsed) {
        if (line && problem.line > 1)
            *line += (size_t)problem.line - 1;
        return REFUSE("not valid JSON (%s); mend it", problem.text);
    }
    *value = copy->len ? restore_numbers(parsed, text) : json_incref(parsed);
    return STATUS_OK;
}

/* The code unit that an escape at the start of `text` gives, or 0. */
static unsigned long escaped_unit(struct text_span text)
{
    char digits[5] = {0};
    if (text.length < 6 || !span_starts(text, "\\u"))
        return 0;
    memcpy(digits, text.data + 2, 4);
    return strtoul(digits, NULL, 16);
}

size_t value_mend_surrogates(GString *json)
{
    const struct text_span text = string_span(json);
    size_t mended = 0;
    for (size_t at = 0; (at += span_find(span_after(text, at), "\\")) < text.length; at += 2) {
        const unsigned long half = escaped_unit(span_after(text, at)) & 0xFC00;
        if (half == 0xD800 && (escaped_unit(span_after(text, at + 6)) & 0xFC00) == 0xDC00) {
            at += 6;
        } else if (half == 0xD800 || half == 0xDC00) {
            memcpy(json->str + at + 2, (char[]){'f', 'f', 'f', 'd'}, 4);
            mended++;
        }
    }
    return mended;
}

static const char *spelled_number(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && text[0] == NUMBER_MARK ? text + 1 : NULL;
}

bool value_is_text(const json_t *value)
{
    return json_is_string(value) && !spelled_number(value);
}

bool value_is_empty(const json_t *value)
{
    if (json_is_integer(value) || json_is_boolean(value))
        return false;
    return json_string_length(value) + json_array_size(value) + json_object_size(value) == 0;
}

struct text_span value_text(const json_t *value)
{
    if (!value_is_text(value))
        return span_of("");
    return (struct text_span){json_string_value(value), json_string_length(value)};
}

bool value_number(const json_t *value, double *number)
{
    const char *spelling = spelled_number(value);
    *number = spelling ? strtod(spelling, NULL) : json_number_value(value);
    return spelling || json_is_number(value);
}

bool value_is_truth(const json_t *value)
{
    const char *text = value_text(value).data;
    return json_is_boolean(value) || strcasecmp(text, "true") == 0 ||
           strcasecmp(text, "false") == 0;
}

bool value_real(const json_t *value, double *number)
{
    const struct text_span text = value_text(value);
    char *end = NULL;
    *number = strtod(text.data, &end);
    return (text.length > 0 && !*end) || value_number(value, number);
}

bool value_flag(const json_t *value, bool *is_set)
{
    double number = 0;
    if (value_is_truth(value))
        number = json_is_true(value) || strcasecmp(value_text(value).data, "true") == 0;
    else if (!value_real(value, &number))
        return false;
    *is_set = number == 1;
    return number == 0 || number == 1;
}

const char *value_type(const json_t *value)
{
    if (json_is_number(value) || spelled_number(value))
        return "number";
    if (json_is_string(value))
        return "string";
    if (json_is_boolean(value))
        return "boolean";
    if (json_is_object(value))
        return "object";
    return json_is_array(value) ? "array" : "null";
}

static void write_string(struct text_span text, GString *out)
{
    static const char SPECIAL[] = "\"\\\b\f\n\r\t", ESCAPED[] = "\"\\bfnrt";
    g_string_append(out, "\"");
    size_t copied = 0;
    for (size_t at = 0; at < text.length; at++) {
        const unsigned char byte = (unsigned char)text.data[at];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        const char *special = byte ? strchr(SPECIAL, byte) : NULL;
        char escape[8];
        if (special)
            snprintf(escape, sizeof escape, "\\%c", ESCAPED[special - SPECIAL]);
        else
            snprintf(escape, sizeof escape, "\\u%04x", byte);
        string_add(out, (struct text_span){text.data + copied, at - copied});
        g_string_append(out, escape);
        copied = at + 1;
    }
    string_add(out, span_after(text, copied));
    g_string_append(out, "\"");
}

static int compare_keys(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void write_separator(size_t index, enum value_style style, GString *out)
{
    if (index > 0)
        g_string_append(out, style == VALUE_SPACED ? ", " : ",");
}

static void write_object(const json_t *object, enum value_style style, GString *out)
{
    AUTO_FREE const char **keys = allocate(json_object_size(object), sizeof *keys);
    size_t count = 0;
    json_t *members = (json_t *)object;
    for (void *at = json_object_iter(members); at; at = json_object_iter_next(members, at))
        keys[count++] = json_object_iter_key(at);
    if (style == VALUE_SORTED)
        qsort(keys, count, sizeof *keys, compare_keys);
    g_string_append(out, "{");
    for (size_t i = 0; i < count; i++) {
        write_separator(i, style, out);
        write_string(span_of(keys[i]), out);
        g_string_append(out, style == VALUE_SPACED ? ": " : ":");
        value_write(json_object_get(object, keys[i]), style, out);
    }
    g_string_append(out, "}");
}

void value_write(const json_t *value, enum value_style style, GString *out)
{
    if (json_is_object(value)) {
        write_object(value, style, out);
    } else if (json_is_array(value)) {
        g_string_append(out, "[");
        for (size_t i = 0; i < json_array_size(value); i++) {
            write_separator(i, style, out);
            value_write(json_array_get(value, i), style, out);
        }
        g_string_append(out, "]");
    } else if (json_is_integer(value)) {
        string_add_integer(out, json_integer_value(value));
    } else if (spelled_number(value)) {
        g_string_append(out, spelled_number(value));
    } else if (json_is_string(value)) {
        write_string(value_text(value), out);
    } else {
        g_string_append(out, json_is_true(value)    ? "true"
                             : json_is_false(value) ? "false"
                                                    : "null");
    }
}
