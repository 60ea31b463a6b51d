/* What the user should hear about one file, gathered so that each thing is said once. */
#pragma once

#include "reader/text/span.h"

#include <jansson.h>

enum note_kind {
    NOTE_CUT,
    NOTE_DROPPED,
    NOTE_NO_LABELS,
    NOTE_EMPTY_TEXT,
    NOTE_UNWANTED,
    NOTE_SURROGATES,
    NOTE_FOREIGN_LABELS,
    NOTE_LEFT_OUT,
    NOTE_EQUAL_SIDES,
    NOTE_CUT_ALIKE,
    NOTE_KINDS
};

struct notes {
    size_t counts[NOTE_KINDS], first_lines[NOTE_KINDS];
    size_t skipped;
    GString *skip_reasons; /* the first few, or NULL */
};

void notes_add(struct notes *notes, enum note_kind kind, size_t line);
/* Adds to `all` the first few columns that it does not have. */
void notes_add_metadata(json_t *all, json_t *metadata);
void notes_warn_of_metadata(json_t *all);
void notes_add_skipped(struct notes *notes, const char *problem);
void notes_warn(const struct notes *notes, const char *file);
void notes_free(struct notes *notes);
