/* Which steps a run's checkpoints/ folder holds. */
#pragma once

#include <stddef.h>

/* Those whose names have exactly this ending, newest first. Returns how many there are. The caller
   frees. */
size_t checkpoints_list(const char *run, const char *ending, size_t **steps);
/* 0 if there is none. It has not been verified. */
size_t checkpoints_newest(const char *run);
