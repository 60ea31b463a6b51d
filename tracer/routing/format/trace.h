/* Reads a routing trace: a folder with trace.bin and trace.json (docs/formats.md). */
#pragma once

#include "proto/formats/safetensors.h"
#include "proto/model/shape.h"
#include "proto/util/fields.h"

#include <stdint.h>

#define RECORDS_FILE "trace.bin"
#define MANIFEST_FILE "trace.json"
#define TOKEN_VALUES_FILE "tokens.safetensors"

enum {
    RECORD_HEADER_BYTES = 12,
    RECORD_REQUEST_LIMIT = 1 << 28, /* tokens x top_k */
    /* Kimi K3's, which the original's traces leave unsaid. */
    K3_EXPERTS = 896,
    K3_TOP_K = 16,
    K3_EXPERT_BYTES = 17547264,
};

struct record_place {
    size_t tokens, top_k; /* 0 where the layer has no record */
    uint64_t offset;
};

struct trace {
    char *folder, *name;
    json_t *manifest;
    struct tensor_table token_values; /* empty if the trace has no such file */
    size_t experts;
    size_t stored_tokens; /* whatever part of them is read */
    size_t tokens, top_k; /* of the longest record */
    size_t prefix;        /* no more tokens than this are read */
    uint32_t *chosen;     /* the places of those in the file; NULL if they are the first */
    size_t layer_count;
    struct record_place places[LAYER_LIMIT];
};

static inline size_t trace_place(const struct trace *trace, size_t token)
{
    return trace->chosen ? trace->chosen[token] : token;
}

/* One layer's routing. */
struct routing_record {
    size_t layer, tokens, top_k;
    uint16_t *ids, *weights; /* [tokens, top_k]; weights are IEEE halves */
};

#define AUTO_RECORD __attribute__((cleanup(record_free)))
struct routing_record record_allocate(size_t layer, size_t tokens, size_t top_k);
void record_free(struct routing_record *record);

/* Checks the records' headers against each other and the manifest, and any SHA256SUMS.
   `prefix` may be 0 for all tokens. Close the trace even after a failure. */
int trace_open(const char *folder, size_t prefix, struct trace *trace);
void trace_close(struct trace *trace);
/* Reads and checks the record of a layer that has one. Free it even after a failure. */
int trace_read(const struct trace *trace, size_t layer, struct routing_record *record);
/* A tensor of TOKEN_VALUES_FILE, with a value for each stored token; NULL if the trace has no such
   tensor. The caller frees. */
int trace_read_values(const struct trace *trace, const char *name, float **values);
/* The same for the residual norms after a layer, wherever they are kept. NaN where unknown. */
int trace_read_norms(const struct trace *trace, size_t layer, float **norms);
/* The manifest's entry for a layer, or NULL. */
const json_t *trace_layer_entry(const struct trace *trace, size_t layer);

/* Appends to `folders` the trace at `path`, or those in the folders below it, in natural order. */
int trace_find(const char *path, json_t *folders);
