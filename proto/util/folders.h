/* Folders, and paths that need not exist yet. */
#pragma once

#include "proto/util/intern.h"

#include <stdbool.h>
#include <stdint.h>

int folder_create(const char *path); /* with its parents; it may exist */
int folder_remove(const char *path); /* with its contents; it may be absent */
/* For a command that has failed: removes the folders that it created, if they are empty. */
void folders_take_back(void);
int folder_sync(const char *path);
/* Syncs its own name as well as those within it, which a killed job may not have done. */
int folder_settle(const char *path);
/* Whether it is absent or an empty folder, either of which rename() replaces. */
bool folder_is_vacant(const char *path);
/* Refuses an --out that is not vacant. */
int folder_check_vacant(const char *path);

/* Bytes that this user can write at `path`, or at its nearest existing parent. */
uint64_t folder_free_bytes(const char *path);
/* Bytes that the files under `path` take; 0 if it is absent. */
uint64_t folder_used_bytes(const char *path);
/* Whether the two, or their nearest existing parents, are on one file system. */
bool folders_share_disk(const char *a, const char *b);

/* Joins a relative path to the working folder, and works out each "." and "..", so that making a
   folder on the way cannot change what it names. Other links stay. The caller frees. */
char *path_absolute(const char *path);
/* The same, with every link followed as far as the path exists. The caller frees. */
char *path_resolved(const char *path);
/* Whether both exist, and are one file or folder. */
bool paths_are_same(const char *a, const char *b);
/* Whether anything has this name, even a link to nothing. */
bool path_is_taken(const char *path);
/* The path itself or its nearest parent that exists. The caller frees. */
char *path_nearest_existing(const char *path);
/* Whether `path` is `outer` or would lie below it, by whatever links. */
bool path_lies_within(const char *path, const char *outer);
/* Refuses to write at `path`, which --FLAG names, if it lies in one of the model's folders. */
int path_check_outside_model(const char *flag, const char *path, struct text_list model_folders);
/* Durably renames a finished file or folder if `status` is 0, and removes it otherwise. */
int path_put_in_place(const char *partial_path, const char *path, int status);
