/* The driver over OpenCL: kernels on one queue, and copies on another so that the two overlap. */
#include "compute/backend/opencl/plugin/choice.h"
#include "proto/util/alloc.h"

/* Each of 13 kernels may be compiled again for every halving of its work-group. */
enum { KERNEL_LIMIT = 128 };

static struct queues {
    cl_device_id device;
    cl_context context;
    cl_command_queue kernel_queue, copy_queue;
    cl_kernel kernels[KERNEL_LIMIT];
    size_t kernel_count;
    cl_event events[LAUNCHES_IN_FLIGHT]; /* a ring */
    size_t launched, awaited;
} queues;

static int check(cl_int code, const char *action)
{
    if (code == CL_SUCCESS)
        return STATUS_OK;
    const bool short_of_memory = code == CL_MEM_OBJECT_ALLOCATION_FAILURE ||
                                 code == CL_OUT_OF_RESOURCES || code == CL_OUT_OF_HOST_MEMORY;
    return FAIL("OpenCL error %d while %s%s", code, action,
                short_of_memory ? " (out of resources: a lower --gpu-memory may help)" : "");
}

static int open_queues(const char *choice, struct device_facts *facts)
{
    TRY(opencl_choose(choice, &queues.device, facts));
    cl_int code = CL_SUCCESS;
    queues.context = clCreateContext(NULL, 1, &queues.device, NULL, NULL, &code);
    TRY(check(code, "opening it"));
    queues.kernel_queue = clCreateCommandQueue(queues.context, queues.device, 0, &code);
    TRY(check(code, "making a queue"));
    queues.copy_queue = clCreateCommandQueue(queues.context, queues.device, 0, &code);
    return check(code, "making a second queue");
}

static int await_kernel(void)
{
    cl_event event = queues.events[queues.awaited++ % LAUNCHES_IN_FLIGHT];
    const cl_int code = clWaitForEvents(1, &event);
    clReleaseEvent(event);
    return check(code, "running a kernel");
}

static void close_queues(void)
{
    for (; queues.awaited < queues.launched; queues.awaited++)
        clReleaseEvent(queues.events[queues.awaited % LAUNCHES_IN_FLIGHT]);
    if (queues.kernel_queue) {
        clFinish(queues.kernel_queue);
        clReleaseCommandQueue(queues.kernel_queue);
    }
    if (queues.copy_queue)
        clReleaseCommandQueue(queues.copy_queue);
    for (size_t i = 0; i < queues.kernel_count; i++)
        clReleaseKernel(queues.kernels[i]);
    if (queues.context)
        clReleaseContext(queues.context);
    queues = (struct queues){0};
}

static int compile(cl_program program, const char *options, const char *name, cl_kernel *kernel)
{
    cl_int code = clBuildProgram(program, 1, &queues.device, options, NULL, NULL);
    if (code != CL_SUCCESS) {
        size_t bytes = 0;
        clGetProgramBuildInfo(program, queues.device, CL_PROGRAM_BUILD_LOG, 0, NULL, &bytes);
        AUTO_FREE char *log = calloc(bytes + 1, 1);
        clGetProgramBuildInfo(program, queues.device, CL_PROGRAM_BUILD_LOG, bytes, log, NULL);
        return FAIL("OpenCL error %d while compiling '%s': %.400s", code, name, log ? log : "");
    }
    *kernel = clCreateKernel(program, name, &code);
    return check(code, "making a kernel");
}

static int build_kernel(const char *source, const char *options, const char *name, void **result,
                        size_t *most_items)
{
    if (queues.kernel_count == KERNEL_LIMIT)
        return FAIL("no work-group suits '%s'", name);
    cl_int code = CL_SUCCESS;
    cl_program program = clCreateProgramWithSource(queues.context, 1, &source, NULL, &code);
    TRY(check(code, "reading a kernel's source"));
    cl_kernel kernel = NULL;
    const int status = compile(program, options, name, &kernel);
    clReleaseProgram(program);
    TRY(status);
    *result = queues.kernels[queues.kernel_count++] = kernel;
    return check(clGetKernelWorkGroupInfo(kernel, queues.device, CL_KERNEL_WORK_GROUP_SIZE,
                                          sizeof *most_items, most_items, NULL),
                 "asking for a kernel's limits");
}

static int allocate_memory(size_t bytes, void **memory)
{
    cl_int code = CL_SUCCESS;
    *memory = clCreateBuffer(queues.context, CL_MEM_READ_WRITE, bytes, NULL, &code);
    return check(code, "allocating memory");
}

static void release_memory(void *memory)
{
    clReleaseMemObject(memory);
}

static cl_int enqueue_copy(cl_mem memory, const struct copy *copy)
{
    cl_command_queue queue = queues.copy_queue;
    const size_t bytes = copy->rows * copy->row_bytes;
    if (copy->rows == 1 || copy->pitch == copy->row_bytes)
        return copy->to_device ? clEnqueueWriteBuffer(queue, memory, CL_TRUE, copy->offset, bytes,
                                                      copy->host, 0, NULL, NULL)
                               : clEnqueueReadBuffer(queue, memory, CL_TRUE, copy->offset, bytes,
                                                     copy->host, 0, NULL, NULL);
    const size_t there[3] = {copy->offset}, here[3] = {0};
    const size_t region[3] = {copy->row_bytes, copy->rows, 1};
    return copy->to_device
               ? clEnqueueWriteBufferRect(queue, memory, CL_TRUE, there, here, region, 0, 0,
                                          copy->pitch, 0, copy->host, 0, NULL, NULL)
               : clEnqueueReadBufferRect(queue, memory, CL_TRUE, there, here, region, 0, 0,
                                         copy->pitch, 0, copy->host, 0, NULL, NULL);
}

static int copy_memory(void *memory, const struct copy *copy)
{
    TRY(check(enqueue_copy(memory, copy), "copying"));
    /* A blocking write may return before the bytes have reached the device. */
    return check(clFinish(queues.copy_queue), "finishing a copy");
}

static int launch_kernel(void *const memories[LAUNCH_BUFFERS], const struct launch *launch)
{
    for (cl_uint i = 0; i < LAUNCH_BUFFERS; i++)
        TRY(check(clSetKernelArg(launch->kernel, i, sizeof(cl_mem), &memories[i]),
                  "passing a buffer"));
    for (cl_uint i = 0; i < launch->word_count; i++)
        TRY(check(
            clSetKernelArg(launch->kernel, LAUNCH_BUFFERS + i, sizeof(cl_uint), &launch->words[i]),
            "passing a number"));
    const size_t all[2] = {launch->groups[0] * launch->items[0],
                           launch->groups[1] * launch->items[1]};
    cl_event *event = &queues.events[queues.launched % LAUNCHES_IN_FLIGHT];
    TRY(check(clEnqueueNDRangeKernel(queues.kernel_queue, launch->kernel, 2, NULL, all,
                                     launch->items, 0, NULL, event),
              "starting a kernel"));
    queues.launched++;
    return check(clFlush(queues.kernel_queue), "starting a kernel");
}

const struct driver OPENCL_DRIVER = {
    .open = open_queues,
    .close = close_queues,
    .build = build_kernel,
    .allocate = allocate_memory,
    .release = release_memory,
    .copy = copy_memory,
    .launch = launch_kernel,
    .await = await_kernel,
};
