#include "compute/plan/machine.h"

#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/vfs.h>

/* After the first line that starts with the label; 0 if there is none. */
static size_t number_in(const char *path, const char *label)
{
    FILE *file = fopen(path, "re");
    char line[256];
    size_t value = 0;
    while (file && !value && fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            value = strtoull(line + strlen(label), NULL, 10);
    if (file)
        fclose(file);
    return value;
}

/* A group is held to its ancestors' limits too. In a container, only the mount's top may exist. */
static size_t least_limit(const char *mount, char *group, const char *name)
{
    size_t least = SIZE_MAX;
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
        *end = '\0';
        AUTO_FREE char *path = text_printf("%s%s/%s", mount, group, name);
        const size_t limit = number_in(path, "");
        least = limit ? size_min(least, limit) : least;
    }
    return least;
}

static size_t control_group_limit(const char *root)
{
    AUTO_FREE char *listing = text_printf("%s/proc/self/cgroup", root),
                   *unified = text_printf("%s/sys/fs/cgroup", root),
                   *legacy = text_printf("%s/memory", unified);
    FILE *file = fopen(listing, "re");
    size_t least = SIZE_MAX;
    for (char line[PATH_MAX]; file && fgets(line, sizeof line, file);) {
        line[strcspn(line, "\n")] = '\0';
        char *group = strchr(line, '/');
        if (group && strncmp(line, "0::", strlen("0::")) == 0)
            least = size_min(least, least_limit(unified, group, "memory.max"));
        else if (group && strstr(line, ":memory:"))
            least = size_min(least, least_limit(legacy, group, "memory.limit_in_bytes"));
    }
    if (file)
        fclose(file);
    return least;
}

size_t machine_free_memory(const char *root)
{
    AUTO_FREE char *path = text_printf("%s/proc/meminfo", root);
    return size_min(1024 * number_in(path, "MemAvailable:"), control_group_limit(root));
}

bool machine_keeps_in_memory(const char *path)
{
    AUTO_FREE char *existing = path_nearest_existing(path);
    struct statfs facts;
    return statfs(existing, &facts) == 0 &&
           (facts.f_type == TMPFS_MAGIC || facts.f_type == RAMFS_MAGIC);
}

struct processor_time machine_processor_time(void)
{
    struct processor_time time = {0};
    glob_t threads = {0};
    glob("/proc/self/task/*/schedstat", GLOB_NOSORT, NULL, &threads);
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        char line[128], *rest = line;
        if (file && fgets(line, sizeof line, file)) {
            time.running += 1e-9 * strtod(rest, &rest);
            time.waiting += 1e-9 * strtod(rest, NULL);
        }
        if (file)
            fclose(file);
    }
    globfree(&threads);
    return time;
}
