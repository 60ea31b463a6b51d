/* Whole reads and writes, and files that appear complete and durable or not at all. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* `AUTO_CLOSE int fd = open(...)` closes at the end of the scope. */
#define AUTO_CLOSE __attribute__((cleanup(file_close_at)))
void file_close_at(const int *fd);

bool file_exists(const char *path);
/* The error for a write that has just set errno. For a full disk it gives the remedy. */
int file_cannot_write(const char *path);

/* Exactly `bytes` bytes, or an error. `path` is for the message. */
int file_read_at(int fd, void *data, size_t bytes, uint64_t offset, const char *path);
int file_write_at(int fd, const void *data, size_t bytes, uint64_t offset, const char *path);

/* Opens a user's regular file for reading. The caller closes it, even after a failure. */
int file_open_regular(const char *path, int *fd, size_t *bytes);

/* Reads a user's regular file of at most `limit` bytes and appends a NUL. The caller frees. */
int file_load(const char *path, size_t limit, char **data, size_t *bytes);

/* Parses a JSON object of at most 64 MB, after any byte-order mark. The caller releases it. */
int file_load_json(const char *path, json_t **object);

/* A file that has no name until it is complete, so that a kill leaves nothing: data synced first,
   the folder after. On a file system without such files (exFAT, NFS) it is meanwhile called this
   and a hash of its name, which the next attempt takes over. */
#define PARTIAL_FILE_PREFIX "lazylora-partial."

struct staged_file {
    int fd;
    char *path;
    char *partial_path; /* opens it once more */
    bool is_nameless;
};

int staged_open(struct staged_file *file, const char *path);
/* Publishes the file if `status` is 0 and removes it otherwise. Returns the outcome. */
int staged_finish(struct staged_file *file, int status);

int file_publish(const char *path, const void *data, size_t bytes);
int file_publish_json(const char *path, const json_t *value);

/* For a file that grows by lines: sends those so far to the disk. */
int file_push(FILE *file, const char *path);
