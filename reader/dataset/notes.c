#include "reader/dataset/notes.h"

#include "proto/util/alloc.h"

enum { NAMES_SHOWN = 20, REASONS_SHOWN = 3 };

static const char *const WARNINGS[NOTE_KINDS] = {
    [NOTE_CUT] = "cut to --max-length, which a larger value avoids",
    [NOTE_DROPPED] = "longer than --max-length left out",
    [NOTE_NO_LABELS] = "with no token to train on",
    [NOTE_EMPTY_TEXT] = "with an empty text left out",
    [NOTE_UNWANTED] = "with a false label or a weight of 0 left out",
    [NOTE_SURROGATES] = "with half a surrogate pair, for which U+FFFD stands",
    [NOTE_FOREIGN_LABELS] = "with labels that differ from input_ids, which are trained as given",
    [NOTE_LEFT_OUT] = "with parts that the chat template leaves out, which train and eval refuse",
    [NOTE_EQUAL_SIDES] = "whose chosen and rejected answers are equal left out",
    [NOTE_CUT_ALIKE] = "whose answers differ only after --max-length left out",
};

void notes_add(struct notes *notes, enum note_kind kind, size_t line)
{
    if (notes->counts[kind]++ == 0)
        notes->first_lines[kind] = line;
}

void notes_add_metadata(json_t *all, json_t *metadata)
{
    for (void *at = json_object_iter(metadata); at && json_object_size(all) < NAMES_SHOWN;
         at = json_object_iter_next(metadata, at))
        if (!json_object_get(all, json_object_iter_key(at)))
            json_object_set(all, json_object_iter_key(at), json_object_iter_value(at));
}

void notes_warn_of_metadata(json_t *all)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at)) {
        g_string_append(names, names->len > 0 ? ", " : "");
        g_string_append(names, json_object_iter_key(at));
    }
    if (names->len > 0)
        warning("metadata, which is not trained: %s%s", names->str,
                json_object_size(all) == NAMES_SHOWN ? ", ..." : "");
}

void notes_add_skipped(struct notes *notes, const char *problem)
{
    if (notes->skipped++ >= REASONS_SHOWN)
        return;
    if (!notes->skip_reasons)
        notes->skip_reasons = g_string_new(NULL);
    g_string_append_printf(notes->skip_reasons, "\n  %s", problem);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

void notes_warn(const struct notes *notes, const char *file)
{
    if (notes->skipped > 0)
        warning("%s: skipped %zu bad row%s%s%s", file, notes->skipped, plural(notes->skipped),
                notes->skipped > REASONS_SHOWN ? ", such as:" : ":", notes->skip_reasons->str);
    for (size_t kind = 0; kind < NOTE_KINDS; kind++)
        if (notes->counts[kind] > 0)
            warning("%s: %zu row%s %s (first on line %zu)", file, notes->counts[kind],
                    plural(notes->counts[kind]), WARNINGS[kind], notes->first_lines[kind]);
}

void notes_free(struct notes *notes)
{
    string_free(notes->skip_reasons);
}
