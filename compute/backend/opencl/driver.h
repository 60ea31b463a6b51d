/* What lazylora asks of an accelerator. There is one device for the whole process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DEVICE_NAME_BYTES = 128, LAUNCH_BUFFERS = 3, LAUNCHES_IN_FLIGHT = 256 };

struct device_facts {
    char name[DEVICE_NAME_BYTES];
    bool is_gpu;
    bool shares_memory; /* its memory is the host's */
    size_t memory, largest_buffer, local_bytes;
    size_t group_items, group_sides[2]; /* the largest work-group */
    size_t units;                       /* that run work-groups side by side */
};

/* Rows that lie `pitch` bytes apart on the host, and without gaps on the device. */
struct copy {
    void *host;
    size_t rows, row_bytes, pitch;
    size_t offset; /* on the device */
    bool to_device;
};

/* A kernel's parameters are LAUNCH_BUFFERS buffers, then 32-bit words. */
struct launch {
    void *kernel;
    const uint32_t *words;
    size_t word_count;
    size_t groups[2], items[2]; /* work-groups, and the items in each */
};

struct driver {
    /* `choice` is a device's number or part of its name; NULL takes the best. */
    int (*open)(const char *choice, struct device_facts *facts);
    void (*close)(void); /* also after a failed open() */
    /* `most_items` is the largest work-group that the compiled kernel can run in. */
    int (*build)(const char *source, const char *options, const char *name, void **kernel,
                 size_t *most_items);
    int (*allocate)(size_t bytes, void **memory);
    void (*release)(void *memory);
    /* Complete when it returns. Kernels go on meanwhile, so none may be using `memory`. */
    int (*copy)(void *memory, const struct copy *copy);
    /* Returns at once. Kernels run in order, and at most LAUNCHES_IN_FLIGHT may be unawaited. */
    int (*launch)(void *const memories[LAUNCH_BUFFERS], const struct launch *launch);
    /* Waits for the oldest kernel that has not been awaited, and says how it ended. */
    int (*await)(void);
};

/* All that the plugin exports. It alone links OpenCL's loader, so nothing else needs that. */
extern const struct driver OPENCL_DRIVER;
