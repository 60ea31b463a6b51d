/* Whether a job is alive. No lock is taken, not even for a moment: that could refuse a start. */
#pragma once

#include <stdbool.h>

/* The tally of the folder's live tracer and its sockets' folder, which the caller frees; or -1. */
int tracer_open_tally(const char *folder, char **sockets);

/* Whether a process of this user holds FOLDER/lock, as a job does before its stages start. */
bool run_is_locked(const char *folder);
