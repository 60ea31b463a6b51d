/* Where a run keeps the step under way, and how that follows the run when either moves. */
#pragma once

#include "proto/run/job.h"

/* In the run, or in --scratch under a name that no copy of the run shares. The caller frees. */
char *scratch_place(const struct job *job);

/* Where the run in `run`, whose run.json is `record`, last had it. NULL if that is gone, or is the
   scratch of the run that this one was copied from. The caller frees. */
char *scratch_earlier_place(const struct job *record, const char *run);

/* Within a disk the step goes along. From another it is dropped, and will be done again. */
int scratch_move(const char *from, const char *to);
/* Removes what the stages put there, and then the folder if that is all. */
int scratch_remove(const char *folder);
/* As scratch_remove(), but the folder stays. */
int scratch_empty(const char *folder);
