#include "proto/cli/command.h"
#include "proto/util/alloc.h"
#include "proto/util/output.h"
#include "reader/checkpoint/checkpoint.h"
#include "reader/checkpoint/config.h"

#include <inttypes.h>
#include <stdio.h>

// clang-format off
#define SHAPE_FLAGS(FLAG) \
    FLAG(MODELS, model, "DIR", "a folder with the model's config.json", \
         .environment = "LAZYLORA_MODEL_DIR", .required = true) \
    FLAG(SWITCH, check, "also require a sound checkpoint")
// clang-format on

DECLARE_FLAGS(shape_flags, SHAPE_FLAGS)

static const struct command_spec COMMAND = {
    "lazylora-shape",
    "Prints a model's dimensions as JSON, with its fingerprint if its weights are there.",
    "lazylora-shape --model /mnt/usb/Kimi-K3", .flags = shape_flags_table};

static int shape_from_config(struct text_list folders, struct shape *shape)
{
    AUTO_FREE char *path = NULL;
    for (size_t i = 0; i < folders.count && !(path && file_exists(path)); i++) {
        free(path);
        path = text_printf("%s/config.json", folders.at[i]);
    }
    json_auto_t *config = NULL;
    TRY(file_load_json(path, &config));
    AUTO_PROBLEMS struct problems problems = problems_none();
    config_to_shape(config, path, shape, &problems);
    return problems_status(&problems);
}

static bool has_every_shard(const struct checkpoint *checkpoint)
{
    for (size_t i = 0; i < checkpoint->shard_count; i++)
        if (!checkpoint->shards[i].disks)
            return false;
    return checkpoint->shard_count > 0;
}

static int print_shape(const struct shape_flags *settings)
{
    AUTO_CHECKPOINT struct checkpoint checkpoint = {0};
    const struct checkpoint_source source = {.folders = settings->model};
    const int status = checkpoint_open(source, &checkpoint);
    /* Or a failed read would pass for absent weights, and any adapter for this model's. */
    if (status != STATUS_OK && (settings->check || has_every_shard(&checkpoint)))
        return status;
    if (status != STATUS_OK)
        TRY(shape_from_config(settings->model, &checkpoint.shape));
    json_auto_t *shape = shape_to_json(&checkpoint.shape);
    if (checkpoint.fingerprint)
        json_object_set_new(shape, "fingerprint",
                            json_sprintf("%016" PRIx64, checkpoint.fingerprint));
    return output_json(shape, JSON_COMPACT);
}

COMMAND_MAIN(COMMAND, shape_flags, print_shape)
