#include "reader/checkpoint/probe.h"

#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/folders.h"
#include "proto/util/random.h"
#include "proto/util/volume.h"
#include "reader/checkpoint/shard.h"
#include "reader/checkpoint/trunk.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

enum { BLOCK_BYTES = 16 << 20, PROBE_BYTES = 512 << 20, MODEL_SHARE = 16 };
enum { TRIAL_BYTES = 128 << 20, LEAST_TRIAL_BYTES = 1 << 20 };
static const double PROBE_SECONDS = 0.6; /* for all the disks together */

struct speed {
    double rate;
    dev_t device;
};

static const struct shard *largest_shard_on(const struct checkpoint *checkpoint, size_t disk,
                                            uint64_t *total_bytes)
{
    const struct shard *largest = NULL;
    for (size_t i = 0; i < checkpoint->shard_count; i++) {
        const struct shard *shard = &checkpoint->shards[i];
        if (!shard->needed || !shard_is_on(shard, disk))
            continue;
        *total_bytes += shard->bytes;
        largest = !largest || shard->bytes > largest->bytes ? shard : largest;
    }
    return largest;
}

/* The first block pays for the seek and for waking the disk, so it counts only if it is alone. */
static double time_blocks(int fd, uint64_t first, uint64_t end, size_t block, double seconds)
{
    AUTO_FREE void *buffer = aligned_alloc(PAGE_BYTES, block);
    double started = clock_now(), rate = 0, bytes = 0;
    for (uint64_t offset = first; buffer && offset < end; offset += block) {
        const ssize_t got = pread(fd, buffer, block, (off_t)offset);
        const double now = clock_now();
        bytes += got > 0 ? (double)got : 0;
        rate = bytes > 0 ? bytes / (now - started) : rate;
        if (offset == first) {
            started = now;
            bytes = 0;
        } else if (now - started > seconds) {
            break;
        }
    }
    return rate;
}

static int probe_file(const char *path, uint64_t file_bytes, size_t bytes, double seconds,
                      double *rate)
{
    AUTO_CLOSE int fd = shard_open_direct(path);
    if (fd < 0)
        fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return FAIL("cannot open %s: %m; check its disk", path);
    const size_t block = size_min(BLOCK_BYTES, round_up(bytes / 8 + 1, PAGE_BYTES));
    const uint64_t first = (file_bytes - bytes) / PAGE_BYTES * PAGE_BYTES;
    *rate = time_blocks(fd, first, file_bytes, block, seconds);
    if (*rate == 0) /* those reads failed; the start of the file is known to be readable */
        *rate = time_blocks(fd, 0, 8 * PAGE_BYTES, PAGE_BYTES, seconds);
    posix_fadvise(fd, (off_t)first, 0, POSIX_FADV_DONTNEED);
    return *rate > 0 ? STATUS_OK : FAIL("cannot read %s; check its disk", path);
}

/* Random, so that no file system compresses it, and out of the page cache. */
static int fill_trial(const struct staged_file *file, size_t bytes)
{
    AUTO_FREE uint64_t *words = allocate(LEAST_TRIAL_BYTES, 1);
    for (uint64_t offset = 0, state = 0; offset < bytes; offset += LEAST_TRIAL_BYTES) {
        for (size_t i = 0; i < LEAST_TRIAL_BYTES / sizeof *words; i++)
            words[i] = random_next(&state);
        TRY(file_write_at(file->fd, words, LEAST_TRIAL_BYTES, offset, file->path));
    }
    if (fdatasync(file->fd) != 0)
        return file_cannot_write(file->path);
    posix_fadvise(file->fd, 0, 0, POSIX_FADV_DONTNEED);
    return STATUS_OK;
}

static int probe_empty_disk(const char *folder, uint64_t model_bytes, double *rate)
{
    const size_t bytes =
        round_up(size_min(model_bytes / MODEL_SHARE + 1, TRIAL_BYTES), LEAST_TRIAL_BYTES);
    AUTO_FREE char *existing = path_nearest_existing(folder),
                   *path = text_printf("%s/lazylora-trial.%d", existing, getpid());
    struct staged_file file;
    int status = staged_open(&file, path);
    if (status == STATUS_OK)
        status = fill_trial(&file, bytes);
    if (status == STATUS_OK)
        status = probe_file(file.partial_path, bytes, bytes, PROBE_SECONDS, rate);
    staged_finish(&file, STATUS_FAILED); /* so that it is not kept */
    return status == STATUS_OK
               ? STATUS_OK
               : REFUSE("the disk of %s has no weights to be timed on, and takes no "
                        "trial file (%s); describe it, as with --disk-rate 115M",
                        folder, error_message());
}

static bool is_trunk(const struct shard *shard)
{
    return text_equal(shard->name, TRUNK_NAME);
}

static int probe_disk(const struct checkpoint *checkpoint, size_t disk, struct disk_probe probe,
                      struct speed *speed)
{
    uint64_t total_bytes = 0;
    const struct shard *shard = largest_shard_on(checkpoint, disk, &total_bytes);
    if (!shard)
        return STATUS_OK;
    /* With nothing to read, a cap describes the disk as well. */
    const double described = probe.described > 0 || !probe.lacks_weights
                                 ? probe.described
                                 : checkpoint->folders[disk].max_rate;
    if (described > 0 && !is_trunk(shard)) {
        *speed = (struct speed){described, ~(dev_t)disk};
        return STATUS_OK;
    }
    const char *folder = checkpoint->folders[disk].path;
    if (probe.lacks_weights) {
        speed->device = volume_device(folder);
        return probe_empty_disk(folder, total_bytes, &speed->rate);
    }
    AUTO_FREE char *path = checkpoint_path(checkpoint, disk, shard);
    speed->device = volume_device(path);
    return probe_file(path, shard->bytes,
                      size_min(size_min(total_bytes / MODEL_SHARE, PROBE_BYTES), shard->bytes),
                      PROBE_SECONDS / (double)checkpoint->folder_count, &speed->rate);
}

/* Copies on one device share its speed. */
static double joint_rate(const struct checkpoint *checkpoint, const struct speed *speeds,
                         const struct shard *shard)
{
    double sum = 0;
    for (size_t disk = 0; disk < checkpoint->folder_count; disk++) {
        if (!shard_is_on(shard, disk))
            continue;
        double sharers = 0;
        for (size_t other = 0; other < checkpoint->folder_count; other++)
            sharers += shard_is_on(shard, other) && speeds[other].device == speeds[disk].device;
        const double cap = checkpoint->folders[disk].max_rate;
        sum += fmin(speeds[disk].rate / sharers, cap > 0 ? cap : INFINITY);
    }
    return sum;
}

int probe_read_rates(const struct checkpoint *checkpoint, const struct unit_map *map,
                     struct disk_probe probe, struct read_rates *rates)
{
    struct speed speeds[DISK_LIMIT] = {0};
    for (size_t disk = 0; disk < checkpoint->folder_count; disk++)
        TRY(probe_disk(checkpoint, disk, probe, &speeds[disk]));
    double bytes[2] = {0}, seconds[2] = {0}; /* dense, experts */
    for (uint32_t number = 0; number < map->count; number++) {
        const struct unit unit = unit_numbered(map, number);
        if (unit.kind == UNIT_EMBEDDING || (unit.kind == UNIT_EXPERT && unit.index > 0))
            continue;
        struct unit_layout layout;
        unit_lay_out(checkpoint, map, unit, &layout);
        if (!layout.room)
            continue;
        const struct shard *shard = &checkpoint->shards[layout.pieces[0].shard];
        bytes[unit.kind == UNIT_EXPERT] += (double)layout.room;
        seconds[unit.kind == UNIT_EXPERT] +=
            (double)layout.room / joint_rate(checkpoint, speeds, shard);
    }
    rates->dense = bytes[0] / seconds[0];
    rates->experts = bytes[1] > 0 ? bytes[1] / seconds[1] : rates->dense;
    return probe.trunk ? probe_empty_disk(probe.trunk, (uint64_t)bytes[0], &rates->dense)
                       : STATUS_OK;
}
