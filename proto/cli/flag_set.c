#include "proto/cli/flag_set.h"

#include "proto/model/hub.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/quantity.h"

#include <assert.h>
#include <errno.h>
#include <stdio.h>

enum { LEAST_BARE_SIZE = 1000000 };

/* A command's own wording, default and limits, for a member whose nature is settled. */
static void restate(struct flag_set *set, struct flag_entry again)
{
    for (struct flag_entry *flag = set->at; flag < set->at + set->count; flag++) {
        if (flag->spec.offset != again.spec.offset)
            continue;
        again.spec.syntax = flag->spec.syntax;
        again.spec.may_change = flag->spec.may_change;
        memmove(flag, flag + 1, (size_t)(set->at + set->count - flag - 1) * sizeof *flag);
        set->at[set->count - 1] = again;
        return;
    }
}

static void add_table(struct flag_set *set, const struct flag_spec *table, unsigned bit,
                      size_t base, struct flag_spec group)
{
    for (const struct flag_spec *row = table; row && row->key; row++) {
        if (row->syntax == SYNTAX_GROUP) {
            const unsigned outer = base ? group.only : 0;
            group = *row;
            group.only = row->only ? row->only : outer;
            continue;
        }
        if (row->syntax == SYNTAX_INCLUDE) {
            add_table(set, row->included(), bit, base + row->offset, group);
            continue;
        }
        const unsigned only = row->only ? row->only : group.only;
        struct flag_entry flag = {*row, .group = group.help, .is_taken = !only || (only & bit)};
        flag.spec.offset += base;
        flag.spec.given_offset += base;
        snprintf(flag.name, sizeof flag.name, "%s", row->name ? row->name : row->key);
        for (char *underscore = flag.name; (underscore = strchr(underscore, '_'));)
            *underscore = '-';
        assert(set->count < FLAG_LIMIT);
        if (row->syntax != SYNTAX_AGAIN)
            set->at[set->count++] = flag;
        else if (flag.is_taken)
            restate(set, flag);
    }
}

struct flag_set *flag_set_of(const struct flag_spec *table, unsigned bit)
{
    struct flag_set *set = allocate(1, sizeof *set);
    add_table(set, table, bit, 0, (struct flag_spec){0});
    return set;
}

bool flag_is_given(const struct flag_entry *flag, const void *flags)
{
    return *(const bool *)((const char *)flags + flag->spec.given_offset);
}

/* Whether false or 0 is a value of the flag, and not just its absence. */
static bool blank_is_value(const struct flag_entry *flag, const void *flags)
{
    const struct flag_spec *spec = &flag->spec;
    if (!flag->is_taken || spec->member > MEMBER_SWITCH)
        return false;
    return spec->syntax == SYNTAX_SWITCH ||
           (spec->least <= 0 && (spec->fallback || flag_is_given(flag, flags)));
}

json_t *flag_value(const struct flag_entry *flag, const void *flags)
{
    const void *member = (const char *)flags + flag->spec.offset;
    return !member_is_blank(flag->spec.member, member) || blank_is_value(flag, flags)
               ? member_to_json(flag->spec.member, member)
               : NULL;
}

static json_t *spelling_of(const struct flag_entry *flag, json_t *value)
{
    if (json_is_string(value))
        return json_incref(value);
    if (json_is_boolean(value))
        return json_string(json_is_true(value) ? "true" : "false");
    if (json_is_real(value)) {
        AUTO_FREE char *text = text_printf("%.15g", json_real_value(value));
        return strtod(text, NULL) == json_real_value(value)
                   ? json_string(text)
                   : json_sprintf("%.17g", json_real_value(value));
    }
    const json_int_t number = json_integer_value(value);
    if (flag->spec.syntax != SYNTAX_SIZE)
        return json_sprintf("%lld", number);
    return number % LEAST_BARE_SIZE ? json_sprintf("%lldB", number)
                                    : json_sprintf("%lldM", number / LEAST_BARE_SIZE);
}

json_t *flag_spelling(const struct flag_entry *flag, const void *flags)
{
    json_auto_t *value = flag_value(flag, flags);
    if (!json_is_array(value))
        return value ? spelling_of(flag, value) : NULL;
    json_auto_t *list = json_array();
    for (size_t i = 0; i < json_array_size(value); i++)
        json_array_append_new(list, spelling_of(flag, json_array_get(value, i)));
    return json_incref(json_array_size(list) > 1 ? list : json_array_get(list, 0));
}

void flag_assign(const struct flag_entry *flag, const json_t *value, bool is_given, void *flags)
{
    member_from_json(flag->spec.member, value, (char *)flags + flag->spec.offset);
    *(bool *)((char *)flags + flag->spec.given_offset) = is_given;
}

static bool is_choice(const char *choices, const char *word)
{
    AUTO_FREE char *all = text_printf("|%s|", choices);
    AUTO_FREE char *one = text_printf("|%s|", word);
    return !strchr(word, '|') && strstr(all, one);
}

static int parse_size(const char *name, const char *text, json_t **value)
{
    uint64_t size = 0;
    if (!quantity_parse(text, &size))
        return REFUSE("--%s takes a size such as 115M, 2.5G or 4Gi, not '%s'", name, text);
    if (size > 0 && size < LEAST_BARE_SIZE && !text[strspn(text, "0123456789. ")])
        return REFUSE("--%s %s has no unit; write %sM or %sG, or %sB if you mean bytes", name, text,
                      text, text, text);
    *value = json_integer((json_int_t)size);
    return STATUS_OK;
}

static int parse_number(const struct flag_entry *flag, const char *text, json_t **value)
{
    const struct flag_spec *spec = &flag->spec;
    if (spec->syntax == SYNTAX_SIZE) {
        TRY(parse_size(flag->name, text, value));
    } else {
        const bool is_whole = spec->syntax == SYNTAX_INTEGER;
        char *end = NULL;
        errno = 0;
        *value = is_whole ? json_integer(strtoll(text, &end, 10)) : json_real(strtod(text, &end));
        if (!*value || end == text || *end || errno)
            return REFUSE("--%s takes a %s, not '%s'", flag->name,
                          is_whole ? "whole number" : "number", text);
    }
    const double number = json_number_value(*value);
    if (number < spec->least)
        return REFUSE("--%s must be at least %.15g, not %s", flag->name, spec->least, text);
    if (spec->most > 0 && number > spec->most)
        return REFUSE("--%s must be at most %.15g, not %s", flag->name, spec->most, text);
    return STATUS_OK;
}

/* "org/name" or "org/name:split", which must mean the same from any folder. */
static bool names_cached_dataset(const char *text)
{
    AUTO_FREE char *name = text_printf("%.*s", (int)strcspn(text, ":"), text);
    if (!hub_is_repository_name(name) || file_exists(name) || file_exists(text))
        return false;
    AUTO_FREE char *snapshot = hub_dataset_snapshot(name);
    return snapshot != NULL;
}

int flag_parse_value(const struct flag_entry *flag, const char *text, json_t **value)
{
    const struct flag_spec *spec = &flag->spec;
    if (spec->syntax == SYNTAX_SWITCH) {
        *value = json_true();
        return STATUS_OK;
    }
    if (spec->syntax >= SYNTAX_INTEGER) {
        const bool is_automatic = text_equal(text, "auto") && is_choice(spec->value, text);
        return is_automatic ? STATUS_OK : parse_number(flag, text, value);
    }
    const bool takes_path = flag_takes_path(flag);
    if (spec->syntax == SYNTAX_CHOICE && !is_choice(spec->value, text))
        return REFUSE("--%s takes %s, not '%s'", flag->name, spec->value, text);
    if (takes_path && !text[0])
        return REFUSE("--%s is empty; give it a path", flag->name);
    if (takes_path && !spec->piped && text_equal(text, "-"))
        return REFUSE("--%s cannot be '-'; give it a path", flag->name);
    const bool stays = spec->piped && (text_equal(text, "-") || names_cached_dataset(text));
    AUTO_FREE char *path = takes_path && !stays ? path_absolute(text) : NULL;
    *value = json_string(path ? path : text);
    return *value ? STATUS_OK : REFUSE("the value of --%s is not UTF-8; respell it", flag->name);
}

json_t *flags_to_json(const struct flag_set *set, const void *flags)
{
    json_t *given = json_array(), *object = json_pack("{s:o}", "given", given);
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++) {
        if (flag->spec.is_never_stored)
            continue;
        if (flag_is_given(flag, flags))
            json_array_append_new(given, json_string(flag->spec.key));
        json_object_set_new(object, flag->spec.key, flag_value(flag, flags));
    }
    return object;
}

static bool lists(const json_t *array, const char *text)
{
    for (size_t i = 0; i < json_array_size(array); i++)
        if (text_equal(json_string_value(json_array_get(array, i)), text))
            return true;
    return false;
}

int flags_from_json(const struct flag_set *set, const json_t *object, void *flags)
{
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++) {
        const struct flag_spec *spec = &flag->spec;
        json_auto_t *value = json_incref(json_object_get(object, spec->key));
        if (!member_accepts(spec->member, value))
            return REFUSE("its --%s is not a value of that flag; restore the file", flag->name);
        if (!value && flag->is_taken && spec->fallback)
            TRY(flag_parse_value(flag, spec->fallback, &value));
        if (!spec->is_never_stored)
            flag_assign(flag, value, lists(json_object_get(object, "given"), spec->key), flags);
    }
    return STATUS_OK;
}

void flags_overlay(const struct flag_set *set, const void *typed, void *flags)
{
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++) {
        json_auto_t *value = flag_value(flag, typed);
        if (flag_is_given(flag, typed))
            flag_assign(flag, value, true, flags);
    }
}
