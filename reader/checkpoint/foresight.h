/* A checkpoint that has not been downloaded, as its config.json describes it. It is enough for a
   plan: its tensors have types and places, but its one shard is no file. */
#pragma once

#include "reader/checkpoint/checkpoint.h"

/* Whether the folders have a config.json and no shard at all. */
bool foresight_applies(struct checkpoint_source source);
/* As checkpoint_inspect(). */
void foresight_inspect(struct checkpoint_source source, struct checkpoint *checkpoint,
                       struct problems *problems);
/* What its index says, which counts any vision tower too; without one, the text model's bytes. */
size_t foresight_download_bytes(const struct checkpoint *checkpoint);
