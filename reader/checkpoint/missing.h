#pragma once

#include "reader/checkpoint/checkpoint.h"

/* After the headers are read: adds a problem for each absent or damaged shard that is needed, and
   for each tensor that is missing for no such reason. */
void missing_report(struct checkpoint *checkpoint, struct problems *problems);
