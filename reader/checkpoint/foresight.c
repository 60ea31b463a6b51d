#include "reader/checkpoint/foresight.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "reader/checkpoint/folders.h"
#include "reader/checkpoint/headers.h"

bool foresight_applies(struct checkpoint_source source)
{
    AUTO_PROBLEMS struct problems ignored = problems_none();
    AUTO_CHECKPOINT struct checkpoint checkpoint = {0};
    folders_list(source, &checkpoint, &ignored);
    return !checkpoint.shard_count && checkpoint_folder_with(&checkpoint, "config.json");
}

static bool is_in_fp32(const json_t *config)
{
    const json_t *nested = json_object_get(config, "text_config");
    return text_equal(field_text(config, "dtype"), "float32") ||
           text_equal(field_text(config, "torch_dtype"), "float32") ||
           (nested && is_in_fp32(nested));
}

void foresight_inspect(struct checkpoint_source source, struct checkpoint *checkpoint,
                       struct problems *problems)
{
    *checkpoint = (struct checkpoint){0};
    if (!folders_describe(source, checkpoint, problems))
        return;
    const struct shape *shape = &checkpoint->shape;
    const bool widens = is_in_fp32(checkpoint->config);
    struct shard *shard = folders_shard(checkpoint, "model.safetensors");
    shard->disks = (1U << checkpoint->folder_count) - 1;
    checkpoint->places = allocate(tensor_number_limit(shape), sizeof *checkpoint->places);
    struct tensor_id id;
    for (size_t number = 0; number < tensor_number_limit(shape); number++) {
        if (!tensor_numbered(shape, number, &id) || (id.role == ROLE_HEAD && shape->tied_head))
            continue;
        enum dtype dtype = tensor_published_dtype(shape, id);
        dtype = widens && dtype == DTYPE_BF16 && id.part != PART_SCALES ? DTYPE_F32 : dtype;
        checkpoint->places[number] = (struct tensor_place){shard->bytes, .dtype = dtype};
        const struct extent extent = tensor_extent(shape, id);
        shard->bytes += extent.rows * extent.columns * dtype_bytes(dtype);
    }
    headers_tie_head(checkpoint);
    shard->needed = true;
}

/* The whole of a large index takes seconds to parse, and the total comes first. */
size_t foresight_download_bytes(const struct checkpoint *checkpoint)
{
    static const char KEY[] = "\"total_size\"";
    const char *folder = checkpoint_folder_with(checkpoint, INDEX_NAME);
    AUTO_FREE char *path = text_printf("%s/" INDEX_NAME, folder ? folder : "");
    char start[PAGE_BYTES] = "";
    AUTO_CLOSE int fd = -1;
    size_t bytes = 0;
    if (folder && file_open_regular(path, &fd, &bytes) == STATUS_OK)
        file_read_at(fd, start, size_min(bytes, sizeof start - 1), 0, path);
    const char *key = strstr(start, KEY), *colon = key ? strchr(key, ':') : NULL;
    const long long total = colon ? strtoll(colon + 1, NULL, 10) : 0;
    return total > 0 ? (size_t)total : checkpoint->shards[0].bytes;
}
