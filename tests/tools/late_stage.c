/* For LD_PRELOAD: the program named by LATE_STAGE pauses between the arena and its sockets. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zmq.h>

enum { PAUSE_MICROSECONDS = 400000 };

void *zmq_ctx_new(void)
{
    const char *late = getenv("LATE_STAGE");
    if (late && strcmp(late, program_invocation_short_name) == 0)
        usleep(PAUSE_MICROSECONDS);
    void *(*real)(void) = NULL;
    *(void **)&real = dlsym(RTLD_NEXT, "zmq_ctx_new");
    return real();
}
