/* A file that may be far larger than memory: it never leaves much of itself in the page cache. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct bulk_file {
    char *path; /* NULL while it is closed */
    int fd;
    bool writable;
    uint64_t cached_bytes;
};

/* `flags` are those of open(). */
int bulk_open(struct bulk_file *file, const char *path, int flags);
int bulk_create(struct bulk_file *file, const char *path);
void bulk_close(struct bulk_file *file);
/* Closes it, after making it durable if `status` is 0. Returns the outcome. */
int bulk_finish(struct bulk_file *file, int status);

int bulk_read(struct bulk_file *file, void *data, size_t bytes, uint64_t offset);
int bulk_write(struct bulk_file *file, const void *data, size_t bytes, uint64_t offset);
/* Writes it out, and drops it from the page cache. */
int bulk_flush(struct bulk_file *file);
