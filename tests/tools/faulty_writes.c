/* For LD_PRELOAD: lets some writes to the files that match a pattern pass, then strikes.
     FAULT_FILES    the pattern, as for fnmatch()
     FAULT_AFTER    how many writes, syncs and renames of one process pass
     FAULT_KIND     "full": half is written and the disk stays full for every process;
                    "kill": half is written and the process is killed;
                    "pause": half is written, and the rest once the witness has content;
                    "clock": the calendar jumps by FAULT_SECONDS for every process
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
#include <time.h>
#include <unistd.h>

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool kind_is(const char *kind)
{
    return strcmp(variable("FAULT_KIND"), kind) == 0;
}

static bool has_struck(void)
{
    return access(variable("FAULT_WITNESS"), F_OK) == 0;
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

/* Whether the call fails. */
static bool strike(void)
{
    const char *witness = variable("FAULT_WITNESS");
    struct stat facts;
    const bool is_first = mknod(witness, S_IFREG | 0600, 0) == 0;
    if (kind_is("kill"))
        raise(SIGKILL);
    while (kind_is("pause") && is_first && stat(witness, &facts) == 0 && facts.st_size == 0)
        usleep(2000);
    errno = ENOSPC;
    return kind_is("full");
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite(int fd, const void *data, size_t bytes, off_t offset)
{
    if (kind_is("full") && has_struck() && strike())
        return -1;
    if (is_due_for(fd) && (syscall(SYS_pwrite64, fd, data, bytes / 2, offset) < 0 || strike()))
        return -1;
    return syscall(SYS_pwrite64, fd, data, bytes, offset);
}

int fsync(int fd)
{
    return is_due_for(fd) && strike() ? -1 : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return is_due_for(fd) && strike() ? -1 : (int)syscall(SYS_fdatasync, fd);
}

int rename(const char *from, const char *to)
{
    return is_due(to) && strike() ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int clock_gettime(clockid_t clock, struct timespec *now)
{
    const bool has_jumped = clock == CLOCK_REALTIME && kind_is("clock") && has_struck();
    const int result = (int)syscall(SYS_clock_gettime, clock, now);
    now->tv_sec += has_jumped ? strtol(variable("FAULT_SECONDS"), NULL, 10) : 0;
    return result;
}

time_t time(time_t *copy)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return copy ? *copy = now.tv_sec : now.tv_sec;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
