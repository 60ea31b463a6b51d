/* For LD_PRELOAD: lets some writes to the files that match a pattern pass, then strikes.
     FAULT_FILES    the pattern, as for fnmatch()
     FAULT_AFTER    how many writes, syncs and renames of one process pass
     FAULT_KIND     "full": half is written and the disk stays full for every process;
                    "kill": half is written and the process is killed
     FAULT_WITNESS  a file that is made when it strikes */
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool fills_disk(void)
{
    return strcmp(variable("FAULT_KIND"), "full") == 0;
}

static bool is_due(const char *path)
{
    static atomic_long passed;
    return fnmatch(variable("FAULT_FILES"), path, 0) == 0 &&
           passed++ == strtol(variable("FAULT_AFTER"), NULL, 10);
}

static bool is_due_for(int fd)
{
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && is_due(path);
}

static int strike(void)
{
    mknod(variable("FAULT_WITNESS"), S_IFREG | 0600, 0);
    if (!fills_disk())
        raise(SIGKILL);
    errno = ENOSPC;
    return -1;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    if (fills_disk() && access(variable("FAULT_WITNESS"), F_OK) == 0)
        return strike();
    const bool due = is_due_for(fd);
    const ssize_t put = syscall(SYS_pwrite64, fd, data, due ? bytes / 2 : bytes, offset);
    return due ? strike() : put;
}

int fsync(int fd)
{
    return is_due_for(fd) ? strike() : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return is_due_for(fd) ? strike() : (int)syscall(SYS_fdatasync, fd);
}

int rename(const char *from, const char *to)
{
    return is_due(to) ? strike() : renameat(AT_FDCWD, from, AT_FDCWD, to);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
