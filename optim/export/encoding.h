/* How an export that is an adapter is stored, and how large that makes it. */
#pragma once

#include "optim/adapter/export_formats.h"

struct export_encoding {
    enum export_format format; /* any but merged */
    enum dtype dtype;
    bool q8_0;    /* GGUF: wherever rows are whole blocks, and `dtype` elsewhere */
    bool pickled; /* adapter_model.bin, in which experts share their group's tensors */
};

/* `dtype` and `container` are as the flags have them, and NULL for the defaults. */
int encoding_choose(const struct adapter *adapter, enum export_format format, const char *dtype,
                    const char *container, struct export_encoding *encoding);
/* Of all the export's files, or a few bytes a tensor more. */
uint64_t encoding_bytes(const struct adapter *adapter, const struct export_encoding *encoding);

/* For each format that a user would choose among: its "format", its "engine" if it has one, and
   either its "obstacle" or, unless it is a merge, its "bytes" by default. The caller releases it.
 */
json_t *encoding_outlook(const struct adapter *adapter);
