/* How much memory, and how much of its processors, this machine lets a job have. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Bytes that are free and within the limits of this process's control groups. `root` is put before
   /proc and /sys, and is empty outside tests. */
size_t machine_free_memory(const char *root);

/* Whether files at this path, which need not exist yet, are kept in RAM. */
bool machine_keeps_in_memory(const char *path);

/* In seconds, over this process's threads so far. Both stay 0 where the kernel does not count. */
struct processor_time {
    double running, waiting; /* for a processor that something else had */
};

struct processor_time machine_processor_time(void);
