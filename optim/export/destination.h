/* The folder that an export goes to. It is written as PATH.partial and then renamed. */
#pragma once

#include <jansson.h>
#include <stdint.h>

struct destination {
    char *path, *partial_path;
    int lock; /* on the partial folder, against a second export to the same place */
};

/* Refuses a path that has something in it, or that lies in one of the model's folders. */
int destination_check(const char *path, const json_t *model_folders);

/* Refuses unless there is room for `bytes`. */
int destination_open(struct destination *destination, const char *path, uint64_t bytes);
/* Puts the folder in place if `status` is 0, and removes it otherwise. Returns the outcome. */
int destination_finish(struct destination *destination, int status);
