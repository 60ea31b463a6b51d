/* For LD_PRELOAD under strace, whose own stack traces take ten times as long: before each sync, a
   write that fails shows the program and the return addresses within it. */
#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { FRAMES = 8, ADDRESS_BYTES = 20 };

static char *base_of(const void *address)
{
    Dl_info place;
    return dladdr(address, &place) ? place.dli_fbase : NULL;
}

static int show_stack_and_call(long call, int fd)
{
    char text[PATH_MAX + FRAMES * ADDRESS_BYTES];
    ssize_t length = readlink("/proc/self/exe", text, PATH_MAX);
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const char *program = base_of((void *)getauxval(AT_ENTRY));
    void *frames[FRAMES];
    for (int i = 0, count = backtrace(frames, FRAMES); length > 0 && i < count; i++)
        if (base_of(frames[i]) == program)
            length += snprintf(text + length, ADDRESS_BYTES, "\n%tx", (char *)frames[i] - program);
    syscall(SYS_write, -1, text, length);
    return (int)syscall(call, fd);
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int fsync(int fd)
{
    return show_stack_and_call(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return show_stack_and_call(SYS_fdatasync, fd);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
