/* The copies of a checkpoint's adapter that users take, such as adapter/ under `home`. Nothing ever
   reads them back into training. */
#pragma once

#include "optim/store/checkpoint.h"

/* The folder gets both files or neither. */
int publish_copy(struct adapter_checkpoint *checkpoint, const char *folder);
/* After a kill in publish_copy(): removes what is partial, and syncs what is whole. */
int publish_tidy(const char *folder);

int publish_newest(struct adapter_checkpoint *checkpoint, const char *home);
bool publish_is_present(const char *home);
/* Publishes the checkpoint unless adapter/ already holds it. If adapter/ may hold later work
   or a user's, it is first moved to *kept, which is otherwise NULL. The caller frees. */
int publish_repair(struct adapter_checkpoint *checkpoint, const char *home, char **kept);
