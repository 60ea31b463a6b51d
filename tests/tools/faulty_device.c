/* Preloaded, it makes OpenCL refuse every kernel after the first $GOOD_LAUNCHES in the program
   named $FAULTY_PROGRAM. Others are spared, since a probe launches more on a faster machine. */
#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

cl_int clEnqueueNDRangeKernel(cl_command_queue command_queue, cl_kernel kernel, cl_uint work_dim,
                              const size_t *global_work_offset, const size_t *global_work_size,
                              const size_t *local_work_size, cl_uint num_events_in_wait_list,
                              const cl_event *event_wait_list, cl_event *event)
{
    static long launches;
    const char *good = getenv("GOOD_LAUNCHES");
    const char *program = getenv("FAULTY_PROGRAM");
    if (good && program && strcmp(program, program_invocation_short_name) == 0 &&
        launches++ >= strtol(good, NULL, 10))
        return CL_OUT_OF_RESOURCES;
    __typeof__(clEnqueueNDRangeKernel) *real = NULL;
    void *address = dlsym(RTLD_NEXT, "clEnqueueNDRangeKernel");
    memcpy(&real, &address, sizeof real);
    return real(command_queue, kernel, work_dim, global_work_offset, global_work_size,
                local_work_size, num_events_in_wait_list, event_wait_list, event);
}
