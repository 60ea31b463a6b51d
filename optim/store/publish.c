#include "optim/store/publish.h"

#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <stdio.h>

#define PARTIAL_MODEL_NAME ADAPTER_MODEL_NAME ".partial"
#define PARTIAL_FOLDER_ENDING ".lazylora-partial"

static int publish_config(const struct adapter_config *config, const char *folder)
{
    AUTO_FREE char *path = text_printf("%s/" ADAPTER_CONFIG_NAME, folder);
    json_auto_t *present = NULL;
    if (file_load_json(path, &present) == STATUS_OK && adapter_config_hash(present) == config->hash)
        return STATUS_OK;
    return file_publish_json(path, config->root);
}

static int copy_values(struct adapter_checkpoint *checkpoint, const char *path)
{
    const struct adapter *adapter = &checkpoint->values.adapter;
    AUTO_ADAPTER struct adapter_file copy = {0};
    TRY(adapter_file_create(&copy, path, adapter, checkpoint->values.metadata));
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    for (struct adapter_block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        TRY(checkpoint_read_values(checkpoint, &block, values));
        TRY(adapter_file_write(&copy, &block, values));
    }
    return bulk_flush(&copy.file);
}

static int write_into(struct adapter_checkpoint *checkpoint, const char *folder)
{
    TRY(folder_create(folder));
    AUTO_FREE char *path = text_printf("%s/" ADAPTER_MODEL_NAME, folder);
    AUTO_FREE char *partial_path = text_printf("%s/" PARTIAL_MODEL_NAME, folder);
    int status = copy_values(checkpoint, partial_path);
    if (status == STATUS_OK)
        status = publish_config(&checkpoint->values.config, folder);
    return path_put_in_place(partial_path, path, status);
}

int publish_copy(struct adapter_checkpoint *checkpoint, const char *folder)
{
    if (file_exists(folder))
        return write_into(checkpoint, folder);
    AUTO_FREE char *partial_folder = text_printf("%s" PARTIAL_FOLDER_ENDING, folder);
    return path_put_in_place(partial_folder, folder, write_into(checkpoint, partial_folder));
}

int publish_tidy(const char *folder)
{
    AUTO_FREE char *partial_model = text_printf("%s/" PARTIAL_MODEL_NAME, folder);
    AUTO_FREE char *partial_folder = text_printf("%s" PARTIAL_FOLDER_ENDING, folder);
    remove(partial_model);
    TRY(folder_remove(partial_folder));
    return file_exists(folder) ? folder_settle(folder) : STATUS_OK;
}

int publish_newest(struct adapter_checkpoint *checkpoint, const char *home)
{
    AUTO_FREE char *folder = run_path(home, RUN_ADAPTER);
    return publish_copy(checkpoint, folder);
}

bool publish_is_present(const char *home)
{
    AUTO_FREE char *model = run_file_path(home, RUN_ADAPTER, ADAPTER_MODEL_NAME);
    AUTO_FREE char *config = run_file_path(home, RUN_ADAPTER, ADAPTER_CONFIG_NAME);
    return file_exists(model) && file_exists(config);
}

/* Whether it is an untouched copy of a step that the run has passed, or redoes at once. */
static bool is_spare(const struct adapter_checkpoint *checkpoint, const char *folder)
{
    AUTO_ADAPTER struct adapter_file file = {0};
    return adapter_file_open(&file, folder, checkpoint->values.adapter.shape) == STATUS_OK &&
           adapter_is_sealed(file.metadata) &&
           adapter_seal_step(file.metadata) <= checkpoint->step + 1 &&
           adapter_seal_verify(folder) == STATUS_OK;
}

static int set_aside(const char *folder, char **kept)
{
    for (size_t number = 1; !*kept || file_exists(*kept); number++) {
        free(*kept);
        *kept = text_printf("%s.kept-%zu", folder, number);
    }
    return rename(folder, *kept) == 0 ? STATUS_OK : file_cannot_write(*kept);
}

int publish_repair(struct adapter_checkpoint *checkpoint, const char *home, char **kept)
{
    *kept = NULL;
    AUTO_FREE char *folder = run_path(home, RUN_ADAPTER);
    TRY(publish_tidy(folder));
    if (checkpoint_matches(checkpoint, folder))
        return STATUS_OK;
    AUTO_FREE char *model = text_printf("%s/" ADAPTER_MODEL_NAME, folder);
    if (file_exists(model) && !is_spare(checkpoint, folder))
        TRY(set_aside(folder, kept));
    return checkpoint->step ? publish_copy(checkpoint, folder) : STATUS_OK;
}
