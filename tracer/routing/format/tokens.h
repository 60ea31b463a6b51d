/* What a trace says of its tokens: their rows, ids and spellings. Each is counted by its place in
   the file, whatever part of the trace is read. */
#pragma once

#include "tracer/routing/format/trace.h"

#include <glib.h>

struct traced_tokens {
    size_t rows;
    size_t *row_starts;      /* [rows + 1] */
    uint32_t *ids;           /* NULL if they were removed */
    const json_t *spellings; /* the manifest's, or NULL */
};

/* Takes the ids out of the manifest, where they need ten times the memory. */
struct traced_tokens traced_tokens_take(struct trace *trace);
void traced_tokens_free(struct traced_tokens *tokens);

size_t traced_row_of(const struct traced_tokens *tokens, size_t place);
/* Appends a token's bytes, which may not be whole characters; none if they are not known. */
void traced_bytes(const struct traced_tokens *tokens, size_t place, GString *bytes);
/* Those bytes as UTF-8, in which one that is no character, or is zero, stands as \xNN. The caller
   frees. */
char *traced_readable(const char *bytes, size_t length);
/* That of one token. The caller frees. */
char *traced_text(const struct traced_tokens *tokens, size_t place);
/* The token between ⟦ and ⟧, among its neighbours in the row. The caller frees. */
char *traced_context(const struct traced_tokens *tokens, size_t place);
