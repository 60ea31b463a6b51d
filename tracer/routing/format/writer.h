/* Writes a trace. Its trace.bin appears last, so a folder that has one is complete. */
#pragma once

#include "proto/util/files.h"
#include "tracer/routing/format/trace.h"

struct trace_writer {
    struct staged_file records, manifest, token_values;
    struct tensor_table table; /* of the last */
    char *token_values_path;
    uint64_t records_bytes, manifest_bytes;
    bool has_norms;
};

/* Finish the writer even after a failure. */
int trace_writer_open(struct trace_writer *writer, const char *folder);
int trace_writer_add(struct trace_writer *writer, const struct routing_record *record);
/* Goes straight to the file: a long trace's norms would take tens of megabytes as JSON values. */
int trace_writer_add_norms(struct trace_writer *writer, size_t layer, const float *norms,
                           size_t tokens);
/* For TOKEN_VALUES_FILE: declare every tensor, and then put each. A value is stored as a byte if
   the tensor is called "trained", and otherwise as a float. */
void trace_writer_declare(struct trace_writer *writer, const char *name, size_t tokens);
int trace_writer_put(struct trace_writer *writer, const char *name, const float *values);
/* Publishes the trace if `status` is 0, with the manifest's keys, and returns the outcome. */
int trace_writer_finish(struct trace_writer *writer, int status, const json_t *manifest);
