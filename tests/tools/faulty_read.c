/* For LD_PRELOAD: fails one read of the files that match a pattern, with EIO.
     FAULT_FILES    the pattern, as for fnmatch()
     FAULT_AFTER    how many reads of one process pass
     FAULT_WITNESS  a file that is made when it strikes; no process strikes after that
     FAULT_KIND     "away": every read of those files then fails, until the witness has content */
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool fails(const char *witness, long after)
{
    static atomic_long passed;
    struct stat facts;
    if (passed++ == after && mknod(witness, S_IFREG | 0600, 0) == 0)
        return true;
    return getenv("FAULT_KIND") && stat(witness, &facts) == 0 && facts.st_size == 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t pread(int fd, void *data, size_t bytes, off_t offset)
{
    const char *files = getenv("FAULT_FILES"), *after = getenv("FAULT_AFTER"),
               *witness = getenv("FAULT_WITNESS");
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (files && after && witness && readlink(link, path, sizeof path - 1) > 0 &&
        fnmatch(files, path, 0) == 0 && fails(witness, strtol(after, NULL, 10))) {
        errno = EIO;
        return -1;
    }
    return syscall(SYS_pread64, fd, data, bytes, offset);
}
