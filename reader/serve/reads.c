#include "reader/serve/reads.h"

#include "proto/base.h"
#include "reader/serve/request.h"

#include <math.h>

enum {
    FAILURE_LIMIT = 12, /* of one transfer, on a disk that is otherwise there */
    REQUEST_LIMIT = 4 * DISK_LIMIT * LANE_LIMIT,
    LARGE_READ_BYTES = 1 << 20,
    SMALL_READ_DEPTH = 16,
    SOLID_STATE_DEPTH = 4,
    HARD_DISK_DEPTH = 2,
};
static const double FIRST_PAUSE_SECONDS = 0.005; /* doubled each time: 10 s in all */

/* A hard disk would seek back and forth between two large reads, so the second waits in its
   queue and follows the first at once. */
static void choose_depth(const struct stage *stage, const struct folder *folder, uint32_t *depth,
                         size_t *lanes)
{
    const size_t given = size_min(field_size(stage->job.settings, "read_depth"), LANE_LIMIT);
    const json_t *unit_bytes = json_object_get(stage->job.model, "unit_bytes");
    if (given)
        *lanes = given;
    else if (field_size(unit_bytes, "expert") < LARGE_READ_BYTES)
        *lanes = SMALL_READ_DEPTH;
    else
        *lanes = !folder->max_rate && folder_is_solid_state(folder->path) ? SOLID_STATE_DEPTH : 1;
    *depth = (uint32_t)(given ? given : size_max(*lanes, HARD_DISK_DEPTH));
}

int reads_open(struct reads *reads, struct stage *stage, const struct checkpoint *checkpoint,
               const struct source *source)
{
    *reads = (struct reads){.stage = stage, .checkpoint = checkpoint};
    TRY(mailbox_init(&reads->finished));
    for (size_t disk = 0; disk < checkpoint->folder_count; disk++) {
        struct disk_options options = {field_text(stage->job.settings, "io"), .source = source};
        choose_depth(stage, &checkpoint->folders[disk], &reads->depths[disk], &options.lanes);
        reads->health[disk].path = checkpoint->folders[disk].path;
        TRY(disk_open(checkpoint, disk, &options, &reads->finished, &reads->disks[disk]));
    }
    return STATUS_OK;
}

static void forget(struct reads *reads, struct request *request)
{
    LIST_REMOVE(request, link);
    reads->request_count--;
    free(request);
}

void reads_close(struct reads *reads)
{
    for (size_t disk = 0; disk < reads->checkpoint->folder_count; disk++)
        disk_close(reads->disks[disk]);
    for (struct request *request = LIST_FIRST(&reads->requests), *next; request; request = next) {
        next = LIST_NEXT(request, link);
        free(request);
    }
    mailbox_destroy(&reads->finished);
}

/* The first disk from `first` on, round the ring, that has the shard and is here or is due to be
   tried again. If all are away, the first that has it. */
static size_t choose_disk(const struct reads *reads, const struct shard *shard, size_t first)
{
    const size_t count = reads->checkpoint->folder_count;
    size_t fallback = count;
    for (size_t step = 0; step < count; step++) {
        const size_t disk = (first + step) % count;
        if (!shard_is_on(shard, disk))
            continue;
        if (reads->health[disk].next_try <= clock_now())
            return disk;
        fallback = fallback < count ? fallback : disk;
    }
    return fallback;
}

static void submit(struct reads *reads, struct transfer *transfer, size_t first_disk, double pause)
{
    transfer->disk = choose_disk(reads, &reads->checkpoint->shards[transfer->shard], first_disk);
    transfer->not_before = fmax(clock_now() + pause, reads->health[transfer->disk].next_try);
    disk_submit(reads->disks[transfer->disk], transfer);
}

int reads_begin(struct reads *reads, const message_t *message)
{
    const Lazylora__Read *read = message->read;
    const struct stage *stage = reads->stage;
    const struct unit_map *map = &stage->job.units;
    if (read->unit >= map->count || read->disk >= reads->checkpoint->folder_count ||
        read->offset % PAGE_BYTES || reads->request_count == REQUEST_LIMIT)
        return bus_reject(&stage->server, message);
    struct unit_layout layout;
    unit_lay_out(reads->checkpoint, map, unit_numbered(map, read->unit), &layout);
    if (!(layout.disks >> read->disk & 1) ||
        !range_within(read->offset, layout.room, stage->arena.pool_offset, stage->arena.bytes))
        return bus_reject(&stage->server, message);

    struct request *request = request_create(stage, read, &layout);
    LIST_INSERT_HEAD(&reads->requests, request, link);
    reads->request_count++;
    for (size_t i = 0; i < request->transfer_count; i++)
        submit(reads, &request->transfers[i], read->disk, 0);
    return STATUS_OK;
}

static int take_done(struct reads *reads, const struct transfer *transfer)
{
    struct request *request = transfer->request;
    TRY(health_here(&reads->health[transfer->disk], reads->stage));
    request->retries += transfer->short_reads;
    if (++request->done_count < request->transfer_count)
        return STATUS_OK;
    TRY(request_check(request, reads->checkpoint));
    TRY(request_answer(request, &reads->checkpoint->shape, &reads->stage->server));
    forget(reads, request);
    return STATUS_OK;
}

static int take_failed(struct reads *reads, struct transfer *transfer)
{
    if (++transfer->failures == FAILURE_LIMIT)
        return request_unreadable(transfer, reads->checkpoint);
    transfer->request->retries++;
    submit(reads, transfer, transfer->disk + 1,
           ldexp(FIRST_PAUSE_SECONDS, (int)transfer->failures - 1));
    return STATUS_OK;
}

static int take_away(struct reads *reads, struct transfer *transfer)
{
    const struct shard *shard = &reads->checkpoint->shards[transfer->shard];
    bool has_copy = false;
    for (size_t disk = 0; disk < reads->checkpoint->folder_count; disk++)
        has_copy |=
            disk != transfer->disk && shard_is_on(shard, disk) && !reads->health[disk].away_since;
    struct health *health = &reads->health[transfer->disk];
    transfer->request->retries += !health->away_since;
    transfer->failures = 0;
    TRY(health_away(health, reads->stage, shard->name, transfer->error, !has_copy));
    submit(reads, transfer, transfer->disk + 1, 0);
    return STATUS_OK;
}

static int take(struct reads *reads, struct transfer *transfer)
{
    const struct checkpoint *checkpoint = reads->checkpoint;
    switch (transfer->outcome) {
    case TRANSFER_DONE:
        return take_done(reads, transfer);
    case TRANSFER_FAILED:
        return take_failed(reads, transfer);
    case TRANSFER_AWAY:
        return take_away(reads, transfer);
    default:
        return REFUSE("%s/%s has changed since the job began; put the original back and run the "
                      "command again",
                      checkpoint->folders[transfer->disk].path,
                      checkpoint->shards[transfer->shard].name);
    }
}

int reads_collect(struct reads *reads)
{
    for (struct transfer *transfer; (transfer = mailbox_take(&reads->finished));)
        TRY(take(reads, transfer));
    for (size_t disk = 0; disk < reads->checkpoint->folder_count; disk++)
        TRY(health_watch(&reads->health[disk], reads->stage,
                         disk_stalled_seconds(reads->disks[disk])));
    return STATUS_OK;
}
