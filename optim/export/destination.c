#include "optim/export/destination.h"

#include "optim/adapter/bulk.h"
#include "proto/base.h"
#include "proto/files.h"
#include "proto/folders.h"
#include "proto/quantity.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* With links followed as far as the path exists. The caller frees. */
static char *resolved(const char *path)
{
    char *real = realpath(path, NULL);
    const char *slash = strrchr(path, '/');
    if (real || !slash || slash == path)
        return real ? real : text_printf("%s", path);
    AUTO_FREE char *parent = text_printf("%.*s", (int)(slash - path), path);
    AUTO_FREE char *real_parent = resolved(parent);
    return text_printf("%s%s", real_parent, slash);
}

int destination_check(const char *path, const json_t *model_folders)
{
    TRY(path_check_outside_model("out", path, model_folders));
    TRY(folder_check_vacant(path));
    struct stat own, parent;
    AUTO_FREE char *above = text_printf("%s/..", path);
    if (stat(path, &own) == 0 && stat(above, &parent) == 0 && own.st_dev != parent.st_dev)
        return REFUSE("%s is where a disk is mounted; give --out a new folder within it", path);
    return STATUS_OK;
}

/* Gives a descriptor that holds the lock on the folder. */
static int lock_folder(const char *path, int *lock)
{
    TRY(folder_create(path));
    *lock = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (*lock < 0)
        return file_cannot_write(path);
    if (flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return REFUSE("another export is writing %s; wait for it, or choose another --out", path);
    return STATUS_OK;
}

static int remove_leftover(const char *partial_path)
{
    AUTO_CLOSE int lock = -1;
    if (!file_exists(partial_path))
        return STATUS_OK;
    TRY(lock_folder(partial_path, &lock));
    return folder_remove(partial_path);
}

static int prepare(struct destination *destination, uint64_t bytes)
{
    TRY(remove_leftover(destination->partial_path));
    const uint64_t room = folder_free_bytes(destination->path);
    if (room < bytes)
        return REFUSE("%s needs %s, but only %s is free there; free some space, or choose another "
                      "--out",
                      destination->path, quantity_bytes((double)bytes).text,
                      quantity_bytes((double)room).text);
    return lock_folder(destination->partial_path, &destination->lock);
}

static void release(struct destination *destination)
{
    file_close_at(&destination->lock);
    free(destination->path);
    free(destination->partial_path);
}

int destination_open(struct destination *destination, const char *path, uint64_t bytes)
{
    char *real = resolved(path);
    *destination = (struct destination){real, text_printf("%s.lazylora-partial", real), -1};
    const int status = prepare(destination, bytes);
    if (status != STATUS_OK)
        release(destination);
    return status;
}

int destination_finish(struct destination *destination, int status)
{
    if (status == STATUS_OK)
        status = folder_sync(destination->partial_path);
    status = path_put_in_place(destination->partial_path, destination->path, status);
    release(destination);
    return status;
}
