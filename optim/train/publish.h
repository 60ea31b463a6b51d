/* The copies of a checkpoint's adapter that users take: adapter/ and best/, under `home`.
   Nothing ever reads them back into training. */
#pragma once

#include "optim/train/checkpoint.h"

int publish_newest(struct checkpoint *checkpoint, const char *home);
bool publish_is_present(const char *home);
/* Removes half-written copies, and publishes the checkpoint unless adapter/ already holds it. */
int publish_repair(struct checkpoint *checkpoint, const char *home);
/* Replaces best/ if no held-out loss so far was as low. */
int publish_if_best(struct checkpoint *checkpoint, const char *home, double loss);
