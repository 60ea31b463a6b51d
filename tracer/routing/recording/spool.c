#include "tracer/routing/recording/spool.h"

#include "proto/formats/versions.h"
#include "proto/model/dtype.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"

#include <fcntl.h>
#include <unistd.h>

struct offsets {
    uint64_t seal, ids, weights, norms;
};

static struct offsets offsets_of(const struct routing_spool *spool, size_t layer, size_t token)
{
    const uint64_t token_bytes = 2 * spool->shape->top_k, plane = spool->capacity * token_bytes;
    const uint64_t seal =
        layer * (sizeof(struct spool_seal) + 2 * plane + spool->capacity * sizeof(float));
    const uint64_t data = seal + sizeof(struct spool_seal);
    return (struct offsets){seal, data + token * token_bytes, data + plane + token * token_bytes,
                            data + 2 * plane + token * sizeof(float)};
}

/* After a job's layers come a loss for each token, the share of right guesses at each sequence's
   first token, and then the seals of one sweep after another. */
static uint64_t loss_offset(const struct routing_spool *spool, size_t plane, size_t place)
{
    return offsets_of(spool, spool->shape->layers, 0).seal +
           (plane * spool->capacity + place) * sizeof(float);
}

uint64_t spool_bytes(const struct routing_spool *spool)
{
    return loss_offset(spool, 2, 0);
}

static uint64_t seal_offset(const struct routing_spool *spool, size_t step, size_t layer)
{
    if (!spool->holds_job)
        return offsets_of(spool, layer, 0).seal;
    return spool_bytes(spool) +
           ((step - 1) * (spool->shape->layers + 1) + layer) * sizeof(struct spool_seal);
}

int spool_open(struct routing_spool *spool, const char *folder, const struct shape *shape,
               size_t job_tokens)
{
    *spool = (struct routing_spool){.shape = shape,
                                    .path = run_path(folder, RUN_SPOOL),
                                    .holds_job = job_tokens > 0,
                                    .capacity = job_tokens};
    spool->fd = open(spool->path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return spool->fd < 0 ? file_cannot_write(spool->path) : STATUS_OK;
}

void spool_close(struct routing_spool *spool, bool remove)
{
    if (!spool->path)
        return;
    if (remove)
        unlink(spool->path);
    file_close_at(&spool->fd);
    free(spool->path);
}

int spool_begin(struct routing_spool *spool, const Lazylora__Sweep *sweep, size_t first)
{
    spool->step = sweep->step;
    spool->tokens = sweep->n_token_ids;
    spool->first = first;
    if (!spool->holds_job)
        spool->capacity = spool->tokens;
    if (!sweep->resumed && first == 0 && ftruncate(spool->fd, 0) != 0)
        return file_cannot_write(spool->path);
    return STATUS_OK;
}

int spool_write(const struct routing_spool *spool, const Lazylora__Routing *routing)
{
    const size_t count = routing->n_experts;
    AUTO_RECORD struct routing_record record =
        record_allocate(routing->layer, routing->n_norms, routing->top_k);
    for (size_t i = 0; i < count; i++) {
        record.ids[i] = (uint16_t)routing->experts[i];
        record.weights[i] = f16_from_float(routing->weights[i]);
    }
    const struct offsets at =
        offsets_of(spool, routing->layer, spool->first + routing->first_token);
    TRY(file_write_at(spool->fd, record.ids, 2 * count, at.ids, spool->path));
    TRY(file_write_at(spool->fd, record.weights, 2 * count, at.weights, spool->path));
    return file_write_at(spool->fd, routing->norms, routing->n_norms * sizeof(float), at.norms,
                         spool->path);
}

int spool_write_losses(const struct routing_spool *spool, size_t place,
                       const Lazylora__SequenceLoss *loss)
{
    const float top1 = (float)loss->top1;
    TRY(file_write_at(spool->fd, loss->token_losses, loss->n_token_losses * sizeof(float),
                      loss_offset(spool, 0, place), spool->path));
    return file_write_at(spool->fd, &top1, sizeof top1, loss_offset(spool, 1, place), spool->path);
}

int spool_sync(const struct routing_spool *spool)
{
    return fdatasync(spool->fd) == 0 ? STATUS_OK : file_cannot_write(spool->path);
}

int spool_seal(const struct routing_spool *spool, const Lazylora__LayerDone *done)
{
    /* Or a power cut could leave the seal without its data, which has no checksum. */
    TRY(spool_sync(spool));
    const struct spool_seal seal = {SPOOL_FORMAT, (uint32_t)spool->step, spool->tokens,
                                    done->seconds, done->bytes_read};
    return file_write_at(spool->fd, &seal, sizeof seal,
                         seal_offset(spool, spool->step, done->layer), spool->path);
}

int spool_read_seal(const struct routing_spool *spool, size_t step, size_t layer,
                    struct spool_seal *seal)
{
    const uint64_t offset = seal_offset(spool, step, layer);
    *seal = (struct spool_seal){0};
    if (offset + sizeof *seal <= (uint64_t)lseek(spool->fd, 0, SEEK_END))
        TRY(file_read_at(spool->fd, seal, sizeof *seal, offset, spool->path));
    if (seal->format != SPOOL_FORMAT || seal->step != step ||
        (step == spool->step && seal->tokens != spool->tokens))
        seal->format = 0;
    return STATUS_OK;
}

int spool_read(const struct routing_spool *spool, size_t place, struct routing_record *record,
               float *norms)
{
    const size_t bytes = 2 * record->tokens * record->top_k;
    const struct offsets at = offsets_of(spool, record->layer, place);
    TRY(file_read_at(spool->fd, record->ids, bytes, at.ids, spool->path));
    TRY(file_read_at(spool->fd, record->weights, bytes, at.weights, spool->path));
    return file_read_at(spool->fd, norms, record->tokens * sizeof *norms, at.norms, spool->path);
}

int spool_read_losses(const struct routing_spool *spool, size_t place, size_t tokens, float *losses,
                      float *top1)
{
    TRY(file_read_at(spool->fd, losses, tokens * sizeof *losses, loss_offset(spool, 0, place),
                     spool->path));
    return file_read_at(spool->fd, top1, sizeof *top1, loss_offset(spool, 1, place), spool->path);
}
