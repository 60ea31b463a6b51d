#include "proto/formats/staged_folder.h"

#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static bool has_lost_name(int folder, const char *path)
{
    struct stat held, named;
    return fstat(folder, &held) != 0 || lstat(path, &named) != 0 || held.st_ino != named.st_ino;
}

/* Gives a descriptor that holds the lock on the folder. Until then, a rival may take the folder for
   a leftover and remove it. */
static int lock_folder(const char *path, int *lock)
{
    TRY(folder_create(path));
    *lock = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (*lock < 0 && errno != ENOENT)
        return file_cannot_write(path);
    if ((flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) ||
        has_lost_name(*lock, path))
        return REFUSE("another lazylora is writing %s; wait for it, or choose another --out", path);
    return STATUS_OK;
}

/* What a power cut left. */
static int remove_leftover(const char *partial_path)
{
    AUTO_CLOSE int lock = -1;
    if (!path_is_taken(partial_path))
        return STATUS_OK;
    TRY(lock_folder(partial_path, &lock));
    return folder_remove(partial_path);
}

/* Keeps only the lifeline and the lock. The lifeline ends when the parent does. */
static _Noreturn void clear_up_after_parent(const struct staged_folder *folder, int lifeline)
{
    setsid();
    signal(SIGTERM, SIG_IGN);
    const int lock = fcntl(folder->lock, F_DUPFD, STDERR_FILENO + 1);
    dup2(lifeline, STDIN_FILENO);
    dup2(lock, STDOUT_FILENO);
    closefrom(STDERR_FILENO);
    if (read(STDIN_FILENO, &(char){0}, 1) == 0)
        folder_remove(folder->partial_path);
    _exit(0);
}

static int start_janitor(struct staged_folder *folder)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return FAIL("cannot make a pipe: %m");
    folder->janitor = fork();
    if (folder->janitor == 0)
        clear_up_after_parent(folder, ends[0]);
    folder->lifeline = ends[1];
    const int status = folder->janitor < 0 ? FAIL("cannot start a process: %m") : STATUS_OK;
    close(ends[0]);
    return status;
}

static void release(struct staged_folder *folder)
{
    if (folder->janitor > 0) {
        kill(folder->janitor, SIGKILL);
        waitpid(folder->janitor, NULL, 0);
    }
    file_close_at(&folder->lifeline);
    file_close_at(&folder->lock);
    free(folder->path);
    free(folder->partial_path);
}

int staged_folder_open(struct staged_folder *folder, const char *path)
{
    TRY(folder_check_vacant(path));
    char *real = path_resolved(path);
    *folder = (struct staged_folder){real, text_printf("%s.lazylora-partial", real), -1, -1, 0};
    int status = remove_leftover(folder->partial_path);
    if (status == STATUS_OK)
        status = lock_folder(folder->partial_path, &folder->lock);
    /* A rival may have finished before the lock was ours. */
    if (status == STATUS_OK && (status = folder_check_vacant(path)) != STATUS_OK)
        rmdir(folder->partial_path);
    if (status == STATUS_OK)
        status = start_janitor(folder);
    if (status != STATUS_OK)
        release(folder);
    return status;
}

int staged_folder_finish(struct staged_folder *folder, int status)
{
    if (status == STATUS_OK)
        status = folder_sync(folder->partial_path);
    status = path_put_in_place(folder->partial_path, folder->path, status);
    release(folder);
    return status;
}
