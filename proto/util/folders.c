#include "proto/util/folders.h"

#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/volume.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <libgen.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

/* The first folders that this process created, outermost first. */
static char *created[64];
static atomic_size_t created_count;

static void note_created(const char *path)
{
    const size_t index = created_count++;
    if (index < COUNT_OF(created))
        created[index] = text_printf("%s", path);
}

void folders_take_back(void)
{
    for (size_t i = size_min(created_count, COUNT_OF(created)); i-- > 0;)
        rmdir(created[i]);
}

/* Or all that is synced within the folder could go with its name. One that is there already may
   come from a job that was killed just before this. A parent may be closed to us. */
static int sync_name(const char *path)
{
    AUTO_FREE char *parent = text_printf("%s/..", path);
    return access(parent, R_OK | W_OK) == 0 ? folder_sync(parent) : STATUS_OK;
}

int folder_create(const char *path)
{
    struct stat facts;
    if (stat(path, &facts) == 0)
        return S_ISDIR(facts.st_mode) ? sync_name(path)
                                      : REFUSE("%s is not a folder; choose another path", path);
    AUTO_FREE char *copy = text_printf("%s", path);
    const char *parent = dirname(copy);
    if (!text_equal(parent, path))
        TRY(folder_create(parent));
    if (mkdir(path, 0777) == 0) {
        note_created(path);
        return sync_name(path);
    }
    if (errno == EEXIST)
        return sync_name(path);
    if (errno == ENOSPC || errno == EDQUOT)
        return file_cannot_write(path);
    return REFUSE("cannot create the folder %s: %m; choose another path", path);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place)
{
    (void)facts, (void)kind, (void)place;
    return remove(path);
}

int folder_remove(const char *path)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0 && errno != ENOENT)
        return FAIL("cannot remove %s: %m", path);
    return STATUS_OK;
}

int folder_sync(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* EINVAL: this file system cannot sync folders. */
    if (fd < 0 || (fsync(fd) != 0 && errno != EINVAL))
        return file_cannot_write(path);
    return STATUS_OK;
}

int folder_settle(const char *path)
{
    TRY(sync_name(path));
    return folder_sync(path);
}

bool folder_is_vacant(const char *path)
{
    DIR *folder = opendir(path);
    if (!folder)
        return !path_is_taken(path);
    bool empty = true;
    for (const struct dirent *entry; empty && (entry = readdir(folder));)
        empty = text_equal(entry->d_name, ".") || text_equal(entry->d_name, "..");
    closedir(folder);
    return empty;
}

int folder_check_vacant(const char *path)
{
    return folder_is_vacant(path)
               ? STATUS_OK
               : REFUSE("%s exists and is not an empty folder; remove it, or choose another --out",
                        path);
}

char *path_nearest_existing(const char *path)
{
    AUTO_FREE char *copy = path_absolute(path);
    char *at = copy;
    while (!file_exists(at) && !text_equal(at, "/") && !text_equal(at, "."))
        at = dirname(at);
    return text_printf("%s", at);
}

uint64_t folder_free_bytes(const char *path)
{
    AUTO_FREE char *existing = path_nearest_existing(path);
    struct statvfs facts;
    return statvfs(existing, &facts) == 0 ? (uint64_t)facts.f_bavail * facts.f_frsize : 0;
}

uint64_t folder_used_bytes(const char *path)
{
    FTS *walk = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL);
    uint64_t bytes = 0;
    for (const FTSENT *entry; walk && (entry = fts_read(walk));)
        bytes += entry->fts_info == FTS_F ? (uint64_t)entry->fts_statp->st_blocks * 512 : 0;
    if (walk)
        fts_close(walk);
    return bytes;
}

bool folders_share_disk(const char *a, const char *b)
{
    AUTO_FREE char *left = path_nearest_existing(a), *right = path_nearest_existing(b);
    return volume_device(left) == volume_device(right);
}

/* `folder`, which is taken over, with one more part. Here the root is "". */
static char *path_step(char *folder, const char *part)
{
    if (text_equal(part, "."))
        return folder;
    AUTO_FREE char *before = folder;
    if (!text_equal(part, ".."))
        return text_printf("%s/%s", before, part);
    /* Above a link lies the parent of what it points to. */
    struct stat facts;
    AUTO_FREE char *real =
        lstat(before, &facts) == 0 && S_ISLNK(facts.st_mode) ? realpath(before, NULL) : NULL;
    const char *from = real ? real : before, *slash = strrchr(from, '/');
    return text_printf("%.*s", slash ? (int)(slash - from) : 0, from);
}

char *path_absolute(const char *path)
{
    AUTO_FREE char *here = path[0] == '/' ? text_printf("/") : getcwd(NULL, 0);
    if (!here)
        return text_printf("%s", path);
    AUTO_FREE char *joined = text_printf("%s/%s", here, path);
    char *rest = NULL, *walked = text_printf("%s", "");
    for (char *part = strtok_r(joined, "/", &rest); part; part = strtok_r(NULL, "/", &rest))
        walked = path_step(walked, part);
    AUTO_FREE char *whole = walked;
    return text_printf("%s", whole[0] ? whole : "/");
}

char *path_resolved(const char *path)
{
    AUTO_FREE char *absolute = path_absolute(path), *existing = path_nearest_existing(path);
    AUTO_FREE char *real = realpath(existing, NULL);
    if (!real || strncmp(absolute, existing, strlen(existing)) != 0)
        return text_printf("%s", absolute);
    AUTO_FREE char *joined = text_printf("%s/%s", real, absolute + strlen(existing));
    return path_absolute(joined);
}

bool paths_are_same(const char *a, const char *b)
{
    struct stat left, right;
    return stat(a, &left) == 0 && stat(b, &right) == 0 && left.st_dev == right.st_dev &&
           left.st_ino == right.st_ino;
}

bool path_is_taken(const char *path)
{
    return lstat(path, &(struct stat){0}) == 0;
}

bool path_lies_within(const char *path, const char *outer)
{
    struct stat wanted, found;
    AUTO_FREE char *existing = path_nearest_existing(path);
    AUTO_FREE char *at = realpath(existing, NULL);
    for (char *slash = NULL; at && stat(outer, &wanted) == 0 && (slash = strrchr(at, '/'));
         *slash = '\0')
        if (stat(at, &found) == 0 && found.st_dev == wanted.st_dev && found.st_ino == wanted.st_ino)
            return true;
    return false;
}

int path_check_outside_model(const char *flag, const char *path, struct text_list model_folders)
{
    for (size_t i = 0; i < model_folders.count; i++)
        if (path_lies_within(path, model_folders.at[i]))
            return REFUSE("--%s %s is inside the model's folder, which is only ever read; choose "
                          "another place",
                          flag, path);
    return STATUS_OK;
}

int path_put_in_place(const char *partial_path, const char *path, int status)
{
    if (status == STATUS_OK && rename(partial_path, path) != 0)
        status = file_cannot_write(path);
    if (status != STATUS_OK) {
        folder_remove(partial_path);
        return status;
    }
    AUTO_FREE char *parent = text_printf("%s", path);
    return folder_sync(dirname(parent));
}
