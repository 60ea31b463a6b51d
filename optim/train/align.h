/* Brings the ranks' copies of a run into line as their stages start. One may be a checkpoint ahead,
   have lost its folder, or have been left out while the run went on. */
#pragma once

#include "optim/train/trainer.h"

/* Every rank ends with the newest checkpoint that any has, and the results that go with it. */
int align_with_ranks(struct trainer *trainer);
