/* What the --model folders hold. */
#pragma once

#include "reader/checkpoint/checkpoint.h"

#define INDEX_NAME "model.safetensors.index.json"

/* Fills in the folders, the config, the shape, and each shard's name and disks. A shard that
   the others' "-of-" numbering implies but no folder has is listed with no disk.
   Returns whether the shape is known. */
bool folders_list(struct checkpoint_source source, struct checkpoint *checkpoint,
                  struct problems *problems);

/* The shard of this name, added to the list if it is new. NULL if there would be too many. */
struct shard *folders_shard(struct checkpoint *checkpoint, const char *name);
/* As folders_list(), but it looks for no shard. */
bool folders_describe(struct checkpoint_source source, struct checkpoint *checkpoint,
                      struct problems *problems);
