#include "compute/backend/opencl/plugin/choice.h"

#include "proto/util/alloc.h"

enum { PLATFORM_LIMIT = 16, DEVICE_LIMIT = 64, DIMENSION_LIMIT = 16 };

/* A number or a truth value of any width; 0 if the driver does not say. */
static size_t number_of(cl_device_id device, cl_device_info key)
{
    union {
        cl_uint narrow;
        cl_ulong wide;
    } value = {0};
    size_t bytes = 0;
    if (clGetDeviceInfo(device, key, sizeof value, &value, &bytes) != CL_SUCCESS)
        return 0;
    return bytes == sizeof value.narrow ? value.narrow : value.wide;
}

static struct device_facts facts_of(cl_device_id device)
{
    const size_t type = number_of(device, CL_DEVICE_TYPE);
    size_t sides[DIMENSION_LIMIT] = {0};
    clGetDeviceInfo(device, CL_DEVICE_MAX_WORK_ITEM_SIZES, sizeof sides, sides, NULL);
    struct device_facts facts = {
        .is_gpu = !(type & CL_DEVICE_TYPE_CPU),
        .shares_memory =
            (type & CL_DEVICE_TYPE_CPU) || number_of(device, CL_DEVICE_HOST_UNIFIED_MEMORY),
        .memory = number_of(device, CL_DEVICE_GLOBAL_MEM_SIZE),
        .largest_buffer = number_of(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .local_bytes = number_of(device, CL_DEVICE_LOCAL_MEM_SIZE),
        .group_items = number_of(device, CL_DEVICE_MAX_WORK_GROUP_SIZE),
        .group_sides = {sides[0], sides[1]},
        .units = number_of(device, CL_DEVICE_MAX_COMPUTE_UNITS),
    };
    char name[1024] = "unnamed";
    clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof name - 1, name, NULL);
    for (size_t i = 0; name[i] && i < sizeof facts.name - 1; i++) /* it goes into JSON */
        facts.name[i] = (char)(name[i] >= ' ' && name[i] <= '~' ? name[i] : '?');
    return facts;
}

static size_t list_devices(cl_device_id devices[DEVICE_LIMIT])
{
    cl_platform_id platforms[PLATFORM_LIMIT];
    cl_uint platform_count = 0;
    if (clGetPlatformIDs(PLATFORM_LIMIT, platforms, &platform_count) != CL_SUCCESS)
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < size_min(platform_count, PLATFORM_LIMIT); i++) {
        cl_uint found = 0;
        if (count < DEVICE_LIMIT &&
            clGetDeviceIDs(platforms[i], CL_DEVICE_TYPE_ALL, (cl_uint)(DEVICE_LIMIT - count),
                           devices + count, &found) == CL_SUCCESS)
            count = size_min(count + found, DEVICE_LIMIT);
    }
    return count;
}

/* A GPU with memory of its own, then any GPU, then the most memory. */
static bool is_better(const struct device_facts *a, const struct device_facts *b)
{
    if (a->is_gpu != b->is_gpu)
        return a->is_gpu;
    return a->shares_memory != b->shares_memory ? b->shares_memory : a->memory > b->memory;
}

/* A large number is part of a name, as in "1050". */
static bool is_meant(const char *choice, size_t index, const char *name)
{
    char *end = NULL;
    const size_t number = strtoul(choice, &end, 10);
    return end != choice && !*end && number < DEVICE_LIMIT ? number == index
                                                           : strcasestr(name, choice) != NULL;
}

static int refuse_choice(const char *choice, const cl_device_id *devices, size_t count)
{
    error_set("--gpu %s names no OpenCL device; give the number or part of the name of one:",
              choice);
    for (size_t i = 0; i < count; i++)
        error_set("%s\n  %zu  %s", error_message(), i, facts_of(devices[i]).name);
    return STATUS_BAD_INPUT;
}

int opencl_choose(const char *choice, cl_device_id *device, struct device_facts *facts)
{
    cl_device_id devices[DEVICE_LIMIT];
    const size_t count = list_devices(devices);
    if (!count)
        return REFUSE("--device gpu: OpenCL finds no device; install your GPU's OpenCL driver "
                      "('clinfo' tests it), or use --device cpu");
    *device = NULL;
    for (size_t i = 0; i < count; i++) {
        const struct device_facts candidate = facts_of(devices[i]);
        if ((!choice || is_meant(choice, i, candidate.name)) &&
            (!*device || is_better(&candidate, facts))) {
            *device = devices[i];
            *facts = candidate;
        }
    }
    return *device ? STATUS_OK : refuse_choice(choice, devices, count);
}
