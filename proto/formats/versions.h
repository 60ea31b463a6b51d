/* The version of every stored format. docs/formats.md specifies each, and tests/samples/ has one of
   each that every later lazylora must open. */
#pragma once

#include <stdint.h>

enum {
    /* A newer one is refused. */
    JOB_FORMAT = 1,        /* run.json, and the logs beside it */
    TOKENS_FORMAT = 2,     /* without sides and weights, it is still written as 1 */
    CHECKPOINT_FORMAT = 2, /* AdamW's have no pace, and are still written as 1 */
    BEST_FORMAT = 1,
    ADAPTER_SEAL_FORMAT = 1,
    STATUS_FORMAT = 1,
    TRACE_FORMAT = 1,
    TRUNK_FORMAT = 1,
    DUMP_FORMAT = 1,
    PROTOCOL_FORMAT = 1,
    CONFIG_FORMAT = 1,
    /* Another one counts as absent, and its work is done again. */
    SCRATCH_FORMAT = 1,
    SPOOL_FORMAT = 1,
    CACHE_FORMAT = 1,
    NOTES_FORMAT = 1,
    LEDGER_FORMAT = 1,
    /* Only other programs read these. */
    SPLIT_FORMAT = 1,
    EVALUATION_FORMAT = 1,
    BUNDLE_FORMAT = 1,
};

/* Refuses the file if the version `found` in it is later than `known`. */
int format_check(const char *path, uint64_t found, uint64_t known);
/* The same for a version written as text, as in safetensors' metadata. `found` may be NULL. */
int format_check_text(const char *path, const char *found, uint64_t known);
