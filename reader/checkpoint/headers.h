/* From the shards' headers to the catalogue. */
#pragma once

#include "reader/checkpoint/checkpoint.h"

/* Examines every copy of every shard, noting damage in the shard. If the checkpoint has places,
   it fills them in, and adds a problem for each tensor of the wrong type or shape. */
void headers_read(struct checkpoint *checkpoint, struct problems *problems);
/* A tied pair is stored under either name. If both are there, transformers too uses each. */
void headers_tie_head(struct checkpoint *checkpoint);
