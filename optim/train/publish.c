#include "optim/train/publish.h"

#include "proto/base.h"
#include "proto/fields.h"
#include "proto/folders.h"
#include "proto/formats.h"

#include <math.h>
#include <unistd.h>

#define PARTIAL_MODEL_NAME ADAPTER_MODEL_NAME ".partial"

static int publish_config(const struct adapter *adapter, const char *folder)
{
    json_auto_t *config = adapter_config_of(adapter, false);
    struct adapter_config present;
    if (adapter_config_read(folder, &present) == STATUS_OK &&
        present.hash == adapter_config_hash(config))
        return STATUS_OK;
    AUTO_FREE char *path = text_printf("%s/" ADAPTER_CONFIG_NAME, folder);
    return file_publish_json(path, config);
}

static int copy_values(struct checkpoint *checkpoint, const char *path)
{
    const struct adapter *adapter = &checkpoint->values.adapter;
    AUTO_ADAPTER struct adapter_file copy = {0};
    TRY(adapter_file_create(&copy, path, adapter));
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    for (struct block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        TRY(checkpoint_read_values(checkpoint, &block, values));
        TRY(adapter_file_write(&copy, &block, values));
    }
    return bulk_flush(&copy.file);
}

static int publish(struct checkpoint *checkpoint, const char *folder)
{
    TRY(folder_create(folder));
    TRY(publish_config(&checkpoint->values.adapter, folder));
    AUTO_FREE char *path = text_printf("%s/" ADAPTER_MODEL_NAME, folder);
    AUTO_FREE char *partial_path = text_printf("%s/" PARTIAL_MODEL_NAME, folder);
    return path_put_in_place(partial_path, path, copy_values(checkpoint, partial_path));
}

/* Infinity if best/ has no sound record. */
static int find_lowest_loss(const char *home, double *loss)
{
    AUTO_FREE char *path = text_printf("%s/best/best.json", home);
    json_auto_t *record = NULL;
    const bool sound = file_load_json(path, &record) == STATUS_OK &&
                       json_is_number(json_object_get(record, "loss"));
    *loss = sound ? field_real(record, "loss") : INFINITY;
    return format_check(path, field_size(record, "format"), BEST_FORMAT);
}

int publish_newest(struct checkpoint *checkpoint, const char *home)
{
    AUTO_FREE char *folder = text_printf("%s/adapter", home);
    return publish(checkpoint, folder);
}

bool publish_is_present(const char *home)
{
    AUTO_FREE char *model = text_printf("%s/adapter/" ADAPTER_MODEL_NAME, home);
    AUTO_FREE char *config = text_printf("%s/adapter/" ADAPTER_CONFIG_NAME, home);
    return file_exists(model) && file_exists(config);
}

int publish_repair(struct checkpoint *checkpoint, const char *home)
{
    static const char *const LEFTOVERS[] = {"adapter/" PARTIAL_MODEL_NAME,
                                            "best/" PARTIAL_MODEL_NAME};
    TRY(find_lowest_loss(home, &(double){0})); /* a newer best/ is refused now, not a step later */
    for (size_t i = 0; i < COUNT_OF(LEFTOVERS); i++) {
        AUTO_FREE char *path = text_printf("%s/%s", home, LEFTOVERS[i]);
        unlink(path);
    }
    AUTO_FREE char *folder = text_printf("%s/adapter", home);
    if (checkpoint->step == 0 || checkpoint_matches(checkpoint, folder))
        return STATUS_OK;
    return publish(checkpoint, folder);
}

int publish_if_best(struct checkpoint *checkpoint, const char *home, double loss)
{
    AUTO_FREE char *folder = text_printf("%s/best", home);
    AUTO_FREE char *record_path = text_printf("%s/best.json", folder);
    double lowest = INFINITY;
    TRY(find_lowest_loss(home, &lowest));
    if (!isfinite(loss) || loss >= lowest)
        return STATUS_OK;
    /* The record goes last: after a kill before it, the same loss comes again and wins again. */
    TRY(publish(checkpoint, folder));
    json_auto_t *record = json_pack("{s:i, s:I, s:f}", "format", BEST_FORMAT, "step",
                                    (json_int_t)checkpoint->step, "loss", loss);
    return file_publish_json(record_path, record);
}
