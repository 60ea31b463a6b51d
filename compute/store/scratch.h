/* All the state of a sweep, in files of rows. Each row carries a checksum that also covers its
   place, so any range can be verified alone. A file is written once; a layer that is redone
   writes the same bits again. */
#pragma once

#include "compute/kernels/kernels.h"

#include <stdint.h>

/* Never an exit status: the sweep is redone instead. */
enum { STATUS_SCRATCH_LOST = 100 };

/* Sublayers count attention and feed-forward: 2 L and 2 L + 1; the final mix is sublayer 2 layers.
   These numbers are part of stored checksums: only ever append. */
enum sheet {
    SHEET_STREAM,        /* by sublayer: its input. Those that were pushed are the bank's entries */
    SHEET_ROUTES,        /* by layer */
    SHEET_ROUTED_SUM,    /* by layer */
    SHEET_GRADIENT,      /* by sublayer: of its input stream */
    SHEET_MIX_GRADIENT,  /* by sublayer: of its mix's output, waiting for the bank */
    SHEET_MIX_FACTORS,   /* by sublayer: see mix.h */
    SHEET_MIX_PROBE,     /* by sublayer */
    SHEET_BANK_GRADIENT, /* by block and entry */
    SHEET_RESUME_POINT,  /* how far the sweep has come */
    SHEET_STATE,         /* by layer: what attention remembers of earlier pieces */
    SHEET_CACHED,        /* by a hash of the ids: see compute/store/ */
    SHEET_STATE_GRADIENT, /* by layer */
    SHEET_GROUP_GRADIENT, /* by adapter: a row for each group of experts, between rounds */
    SHEET_REFERENCE,      /* see references.h */
    SHEET_OUTCOME,        /* see compute/store/outcomes.h */
    SHEET_KINDS,
};

struct sheet_file {
    enum sheet sheet;
    size_t index;
    int fd;
    bool written;
};

struct sheet_list {
    struct sheet_file *items;
    size_t count;
};

struct scratch {
    char *folder;
    bool bf16_activations; /* streams and routed sums are stored in bf16 */
    size_t lookahead_rows; /* if not 0, read this far ahead and keep out of the page cache */
    uint64_t salt;         /* rows written under another are not valid */
    uint64_t bytes_written;
    bool has_unsynced; /* among the files that are closed */
    struct sheet_list open, retired;
    uint8_t *buffers; /* one for each worker */
    size_t buffer_bytes;
};

int scratch_open(struct scratch *scratch, const char *parent, const char *name);
void scratch_close(struct scratch *scratch);

int scratch_read(struct scratch *scratch, enum sheet sheet, size_t index, size_t first_row,
                 struct rows rows);
/* Leaves `rows` as they will read back, so that the forward goes on from what was stored. */
int scratch_write(struct scratch *scratch, enum sheet sheet, size_t index, size_t first_row,
                  struct rows rows);

/* Closes every file, and if `durable` first syncs all that has been written, now or earlier. */
int scratch_settle(struct scratch *scratch, bool durable);
/* A retired file goes at the next scratch_purge(), once nothing can be redone from it. */
void scratch_retire(struct scratch *scratch, enum sheet sheet, size_t index);
void scratch_purge(struct scratch *scratch);
int scratch_clear(struct scratch *scratch);

/* 0 if there is no such file. */
uint64_t scratch_file_bytes(const struct scratch *scratch, enum sheet sheet, size_t index);
size_t scratch_row_bytes(enum sheet sheet, size_t width, bool bf16_activations);
