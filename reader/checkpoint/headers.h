/* From the shards' headers to the catalogue. */
#pragma once

#include "reader/checkpoint/checkpoint.h"

/* Examines every copy of every shard, noting damage in the shard. If the checkpoint has places,
   it fills them in, and adds a problem for each tensor of the wrong type or shape. */
void headers_read(struct checkpoint *checkpoint, struct problems *problems);

/* Whether `entry` has a type and a shape that will do for the tensor. If not, it says why. */
int headers_check_entry(const struct shape *shape, struct tensor_id id,
                        const struct tensor_entry *entry);
