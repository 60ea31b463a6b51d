/* Declares each flag once. A list of FLAG(...) entries yields both a struct, with a typed member
   for each flag, and the table from which parsing, help and storing work:

     FLAG(SWITCH, show, "help")                   bool
     FLAG(TEXT, tag, "NAME", "help")              const char *
     FLAG(PATH, out, "DIR", "help")               the same, made absolute
     FLAG(MODEL, model, "DIR", "help")            a path, or ORG/NAME in the Hugging Face cache
     FLAG(CHOICE, mode, "on|off", "help")         const char *, one of those words
     FLAG(INTEGER, top_k, "N", "help")            size_t; named "N|auto", it takes auto as 0
     FLAG(SIZE, memory, "SIZE", "help")           size_t, typed as 115M or 4Gi
     FLAG(REAL, lr, "X", "help")                  double
     TEXTS, PATHS, MODELS, CHOICES and SIZES      may repeat: struct text_list or struct size_list
     FLAG(GROUP, tag, "Heading")                  starts a group in the help
     FLAG(INCLUDE, dataset, dataset_settings)     another such struct, as a member
     FLAG(AGAIN, out, "FILE", "help")             an earlier member, as other commands take it

   Any member of struct flag_spec may follow, as in `.fallback = "16", .least = 1`. The member
   `top_k` is typed --top-k. It is blank (0, NULL) if the flag is absent and has no fallback, and
   `given.top_k` says whether it was typed. Texts and lists are interned, so nothing is freed. */
#pragma once

#include "proto/util/struct_json.h"

enum flag_syntax {
    SYNTAX_SWITCH,
    SYNTAX_TEXT,
    SYNTAX_PATH,
    SYNTAX_MODEL,
    SYNTAX_CHOICE,
    SYNTAX_INTEGER,
    SYNTAX_REAL,
    SYNTAX_SIZE,
    SYNTAX_AGAIN,
    SYNTAX_GROUP,
    SYNTAX_INCLUDE,
};

struct flag_spec {
    const char *key; /* the member's name, and the flag's in JSON; NULL ends a table */
    enum flag_syntax syntax;
    enum struct_field_kind member;
    size_t offset, given_offset;
    const struct flag_spec *(*included)(void);

    const char *value; /* its name in the help */
    const char *help;
    const char *name;        /* as typed, where the member cannot have that name */
    const char *fallback;    /* the default, as it would be typed */
    const char *environment; /* a variable that comes before the fallback */
    bool required;
    bool piped;        /* a path may be "-", for standard input */
    double least;      /* of a number */
    double most;       /* likewise; 0 is no limit */
    bool holds_flags;  /* it names a file of more flags (proto/cli/config_file.h) */
    const char *rival; /* the key of a flag in that file that this one overrides, if typed */
    bool common;       /* most uses need it, so the help shows it first */

    /* For a table that several commands share. */
    unsigned only;   /* the bits of those that take it; by default, its group's */
    bool may_change; /* it has no part in a run's result, so a run may go on with another */
    bool is_never_stored;
};

/* Every struct of flags begins so. */
#define FLAGS_HEAD                                                        \
    struct text_list operands;     /* the words that belong to no flag */ \
    struct text_list repositories; /* the names that stood for the folder of a MODEL */

// clang-format off
/* `struct type`, and `type_table()` for its command. */
#define DECLARE_FLAGS(type, LIST) \
    struct type { \
        FLAGS_HEAD \
        LIST(FLAG_MEMBER) \
        struct { LIST(FLAG_GIVEN) } given; \
    }; \
    __attribute__((unused)) static inline const struct flag_spec *type##_table(void) \
    { \
        typedef struct type owner; \
        static const struct flag_spec table[] = {LIST(FLAG_ROW) {0}}; \
        return table; \
    }

#define FLAG_MEMBER(kind, name, ...) FLAG_MEMBER_##kind(name, __VA_ARGS__)
#define FLAG_MEMBER_SWITCH(name, ...) bool name;
#define FLAG_MEMBER_TEXT(name, ...) const char *name;
#define FLAG_MEMBER_PATH(name, ...) const char *name;
#define FLAG_MEMBER_MODEL(name, ...) const char *name;
#define FLAG_MEMBER_CHOICE(name, ...) const char *name;
#define FLAG_MEMBER_INTEGER(name, ...) size_t name;
#define FLAG_MEMBER_SIZE(name, ...) size_t name;
#define FLAG_MEMBER_REAL(name, ...) double name;
#define FLAG_MEMBER_TEXTS(name, ...) struct text_list name;
#define FLAG_MEMBER_PATHS(name, ...) struct text_list name;
#define FLAG_MEMBER_MODELS(name, ...) struct text_list name;
#define FLAG_MEMBER_CHOICES(name, ...) struct text_list name;
#define FLAG_MEMBER_SIZES(name, ...) struct size_list name;
#define FLAG_MEMBER_INCLUDE(name, type) struct type name;
#define FLAG_MEMBER_GROUP(...)
#define FLAG_MEMBER_AGAIN(...)

#define FLAG_GIVEN(kind, name, ...) FLAG_GIVEN_##kind(name)
#define FLAG_GIVEN_SWITCH(name) bool name;
#define FLAG_GIVEN_TEXT(name) bool name;
#define FLAG_GIVEN_PATH(name) bool name;
#define FLAG_GIVEN_MODEL(name) bool name;
#define FLAG_GIVEN_CHOICE(name) bool name;
#define FLAG_GIVEN_INTEGER(name) bool name;
#define FLAG_GIVEN_SIZE(name) bool name;
#define FLAG_GIVEN_REAL(name) bool name;
#define FLAG_GIVEN_TEXTS(name) bool name;
#define FLAG_GIVEN_PATHS(name) bool name;
#define FLAG_GIVEN_MODELS(name) bool name;
#define FLAG_GIVEN_CHOICES(name) bool name;
#define FLAG_GIVEN_SIZES(name) bool name;
#define FLAG_GIVEN_INCLUDE(name)
#define FLAG_GIVEN_GROUP(name)
#define FLAG_GIVEN_AGAIN(name)

#define FLAG_ROW(kind, name, ...) {.key = #name, FLAG_ROW_##kind(name, __VA_ARGS__)},
#define FLAG_AT(name, how) .syntax = SYNTAX_##how, .member = STRUCT_FIELD_KIND(owner, name), \
    .offset = offsetof(owner, name), .given_offset = offsetof(owner, given.name)
#define FLAG_ROW_SWITCH(name, ...) FLAG_AT(name, SWITCH), .help = __VA_ARGS__
#define FLAG_ROW_TEXT(name, ...) FLAG_AT(name, TEXT), .value = __VA_ARGS__
#define FLAG_ROW_PATH(name, ...) FLAG_AT(name, PATH), .value = __VA_ARGS__
#define FLAG_ROW_MODEL(name, ...) FLAG_AT(name, MODEL), .value = __VA_ARGS__
#define FLAG_ROW_CHOICE(name, ...) FLAG_AT(name, CHOICE), .value = __VA_ARGS__
#define FLAG_ROW_INTEGER(name, ...) FLAG_AT(name, INTEGER), .value = __VA_ARGS__
#define FLAG_ROW_SIZE(name, ...) FLAG_AT(name, SIZE), .value = __VA_ARGS__
#define FLAG_ROW_REAL(name, ...) FLAG_AT(name, REAL), .value = __VA_ARGS__
#define FLAG_ROW_TEXTS FLAG_ROW_TEXT
#define FLAG_ROW_PATHS FLAG_ROW_PATH
#define FLAG_ROW_MODELS FLAG_ROW_MODEL
#define FLAG_ROW_CHOICES FLAG_ROW_CHOICE
#define FLAG_ROW_SIZES FLAG_ROW_SIZE
#define FLAG_ROW_AGAIN(name, ...) FLAG_AT(name, AGAIN), .value = __VA_ARGS__
#define FLAG_ROW_GROUP(name, ...) .syntax = SYNTAX_GROUP, .help = __VA_ARGS__
#define FLAG_ROW_INCLUDE(name, type) .syntax = SYNTAX_INCLUDE, .offset = offsetof(owner, name), \
    .included = type##_table
// clang-format on
