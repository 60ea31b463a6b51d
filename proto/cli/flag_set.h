/* The flags of a table as one command takes them, and their values in a struct and as JSON. */
#pragma once

#include "proto/cli/declaration.h"

enum { FLAG_LIMIT = 160, FLAG_NAME_BYTES = 32 };

struct flag_entry {
    struct flag_spec spec;      /* with offsets in the outermost struct */
    char name[FLAG_NAME_BYTES]; /* as typed, without the dashes */
    const char *group;          /* its heading, or NULL */
    bool is_taken;              /* by this command; the others are only members */
};

/* An entry for each member, in the table's order. */
struct flag_set {
    size_t count;
    struct flag_entry at[FLAG_LIMIT];
};

/* `table` may be NULL. `bit` is the command's, in a table that several share, and otherwise 0.
   The caller frees. */
struct flag_set *flag_set_of(const struct flag_spec *table, unsigned bit);

static inline bool flag_repeats(const struct flag_entry *flag)
{
    return flag->spec.member >= MEMBER_TEXTS;
}

static inline bool flag_takes_path(const struct flag_entry *flag)
{
    return flag->spec.syntax == SYNTAX_PATH || flag->spec.syntax == SYNTAX_MODEL;
}

bool flag_is_given(const struct flag_entry *flag, const void *flags);
/* NULL if it has no value: absent, or auto. The caller releases it. */
json_t *flag_value(const struct flag_entry *flag, const void *flags);
/* The same as it would be typed: a text, or an array of them if it has several. */
json_t *flag_spelling(const struct flag_entry *flag, const void *flags);
/* `value` may be NULL. */
void flag_assign(const struct flag_entry *flag, const json_t *value, bool is_given, void *flags);

/* The value that a text stands for, or NULL for auto. The caller releases it. */
int flag_parse_value(const struct flag_entry *flag, const char *text, json_t **value);

/* Each value under its key, and the keys that were typed under "given". */
json_t *flags_to_json(const struct flag_set *set, const void *flags);
/* A flag that the writer did not know yet gets its fallback. */
int flags_from_json(const struct flag_set *set, const json_t *object, void *flags);
/* Lays whatever was typed in `typed` over `flags`. */
void flags_overlay(const struct flag_set *set, const void *typed, void *flags);
