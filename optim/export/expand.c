#include "optim/export/expand.h"

#include "optim/adapter/describe.h"
#include "optim/export/fused.h"
#include "optim/export/pickle.h"
#include "proto/model/hub.h"
#include "proto/util/alloc.h"
#include "proto/util/progress.h"

/* Beyond its name: a tensor's line in the header and its share of the config; in a pickle, the
   opcodes around each name, and those of each matrix with its entries in the zip. */
enum { LISTING_BYTES = 96, PICKLED_NAME_BYTES = 12, PICKLED_MATRIX_BYTES = 400 };

/* SGLang takes stacks in which one factor is shared, which only holds with a single group. */
static enum naming naming_of(const struct adapter *adapter, enum export_format format)
{
    if (format == FORMAT_PEFT)
        return NAMING_TRANSFORMERS;
    return format == FORMAT_SGLANG && adapter->spec.groups == 1 ? NAMING_OWN : NAMING_NUMBERED;
}

bool expansion_numbers_experts(const struct adapter *adapter, enum export_format format)
{
    const enum naming naming = naming_of(adapter, format);
    FOR_EACH_ROLE (role, adapter_roles(adapter))
        if (naming_spelling(adapter->shape, naming, role))
            return false;
    return format != FORMAT_SGLANG && adapter_roles(adapter) & EXPERT_ROLES;
}

static size_t copies_of(const struct adapter *adapter, const struct adapter_key *key)
{
    const bool shared = !key->numbered && key->factor == outer_factor(key->role);
    return role_is_expert(key->role) && !shared ? adapter->shape->experts : 1;
}

static void list_tensors(const struct expansion *expansion, struct tensor_table *table)
{
    const struct adapter *adapter = &expansion->source->adapter;
    for (struct adapter_key own = key_first(adapter); key_exists(adapter, &own);
         key_next(adapter, &own)) {
        struct adapter_key key = own;
        if (!key_rename(adapter, naming_of(adapter, expansion->encoding.format), &key))
            continue;
        if (key.spelling) {
            AUTO_FREE char *name = key_text(adapter->shape, &key);
            const struct extent extent = fused_extent(adapter, &key);
            tensor_table_add(table, name, expansion->encoding.dtype, 2,
                             (size_t[]){extent.rows, extent.columns});
            continue;
        }
        const size_t copies = copies_of(adapter, &key);
        for (; key.expert < (key.numbered ? copies : 1); key.expert++)
            adapter_table_add(table, adapter, &key, expansion->encoding.dtype, copies);
    }
}

static uint64_t bytes_of_copies(const struct adapter *adapter,
                                const struct export_encoding *encoding, struct adapter_key key)
{
    const size_t copies = key.spelling ? 1 : copies_of(adapter, &key),
                 names = key.numbered ? copies : 1;
    const struct extent extent = key.spelling
                                     ? fused_extent(adapter, &key)
                                     : factor_extent(adapter, key.layer, key.role, key.factor);
    const size_t matrix = extent.rows * extent.columns * dtype_bytes(encoding->dtype);
    key.expert = names - 1; /* whose name is the longest */
    AUTO_FREE char *name = key_text(adapter->shape, &key);
    if (encoding->pickled)
        return names * (strlen(name) + PICKLED_NAME_BYTES) +
               size_min(copies, adapter->spec.groups) * (matrix + PICKLED_MATRIX_BYTES);
    return names * (strlen(name) + LISTING_BYTES) + copies * matrix;
}

uint64_t expansion_bytes(const struct adapter *adapter, const struct export_encoding *encoding)
{
    uint64_t bytes = 0;
    for (struct adapter_key own = key_first(adapter); key_exists(adapter, &own);
         key_next(adapter, &own)) {
        struct adapter_key key = own;
        if (key_rename(adapter, naming_of(adapter, encoding->format), &key))
            bytes += bytes_of_copies(adapter, encoding, key);
    }
    return bytes;
}

/* Gives where the data begins and ends. */
static int write_header(const struct expansion *expansion, struct bulk_file *file, uint64_t *begin,
                        uint64_t *end)
{
    struct tensor_table table = {
        .metadata = adapter_seal_blank(expansion->base_model,
                                       adapter_seal_step(expansion->source->metadata))};
    list_tensors(expansion, &table);
    const int status = safetensors_write_table(file->fd, file->path, &table);
    *begin = table.data_offset;
    *end = table.file_bytes;
    tensor_table_free(&table);
    return status;
}

/* Numbered or stacked, the copies follow one another. */
static int write_copies(const struct expansion *expansion, struct adapter_key key,
                        struct bulk_file *file, uint64_t *offset)
{
    const struct adapter *adapter = &expansion->source->adapter;
    const size_t floats = factor_floats(adapter, key.layer, key.role, key.factor);
    const size_t bytes = floats * dtype_bytes(expansion->encoding.dtype);
    AUTO_FREE void *stored = allocate(bytes, 1);
    const size_t copies = copies_of(adapter, &key);
    for (size_t held = SIZE_MAX; key.expert < copies; key.expert++) {
        const size_t group =
            copies > 1 ? adapter_group(&adapter->spec, adapter->shape, key.expert) : 0;
        if (group != held) {
            AUTO_FREE float *values = NULL;
            TRY(adapter_file_read_matrix(expansion->source, &key, &values));
            dtype_from_float(stored, values, expansion->encoding.dtype, floats);
            held = group;
        }
        TRY(bulk_write(file, stored, bytes, *offset));
        *offset += bytes;
    }
    return STATUS_OK;
}

static int write_tensors(const struct expansion *expansion, struct bulk_file *file)
{
    const struct adapter *adapter = &expansion->source->adapter;
    uint64_t offset = 0, end = 0;
    int status = write_header(expansion, file, &offset, &end);
    struct progress progress = progress_start("Exporting");
    for (struct adapter_key own = key_first(adapter);
         status == STATUS_OK && key_exists(adapter, &own); key_next(adapter, &own)) {
        struct adapter_key key = own;
        if (!key_rename(adapter, naming_of(adapter, expansion->encoding.format), &key))
            continue;
        status = key.spelling ? fused_write(expansion->source, &key, expansion->encoding.dtype,
                                            file, &offset)
                              : write_copies(expansion, key, file, &offset);
        progress_update(&progress, (double)offset / (double)end, "");
    }
    progress_clear(&progress);
    return status;
}

/* SGLang goes by the last word of a name, and knows an expert's matrices by an MLP's words. */
static json_t *sglang_modules(const struct adapter *adapter)
{
    uint64_t roles = adapter_roles(adapter);
    for (enum role part = 0; part <= ROLE_MLP_DOWN - ROLE_MLP_GATE; part++) {
        const uint64_t alike =
            ROLE_BIT(ROLE_SHARED_GATE + part) | ROLE_BIT(ROLE_EXPERT_GATE + part);
        if (roles & alike)
            roles = (roles & ~alike) | ROLE_BIT(ROLE_MLP_GATE + part);
    }
    json_t *modules = json_array();
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (roles & ROLE_BIT(role))
            json_array_append_new(modules, json_string(role_leaf(adapter->shape, role)));
    return modules;
}

/* An export is for other people and machines, so it holds no path of this one. Nor a folder's bare
   name, which PEFT would look up on the Hub. */
static void name_base_model(const char *folder, json_t *config)
{
    AUTO_FREE char *repository = hub_repository_of(folder);
    json_object_set_new(config, "base_model_name_or_path",
                        repository ? json_string(repository) : json_null());
    if (repository)
        json_object_set_new(config, "revision", json_string(hub_revision_of(repository, folder)));
}

int expansion_write(const struct expansion *expansion, const char *folder)
{
    const struct adapter *adapter = &expansion->source->adapter;
    const enum export_format format = expansion->encoding.format;
    const enum naming naming = format == FORMAT_PEFT ? NAMING_TRANSFORMERS : NAMING_NUMBERED;
    json_auto_t *config = adapter_config_of(adapter, naming);
    name_base_model(expansion->model, config);
    json_object_set_new(config, "inference_mode", json_true());
    if (format == FORMAT_SGLANG)
        json_object_set_new(config, "target_modules", sglang_modules(adapter));
    TRY(adapter_config_write(folder, config));
    if (expansion->encoding.pickled)
        return pickle_write(expansion->source, naming, expansion->encoding.dtype, folder);
    AUTO_FREE char *path = text_printf("%s/" ADAPTER_MODEL_NAME, folder);
    struct bulk_file file;
    TRY(bulk_create(&file, path));
    TRY(bulk_finish(&file, write_tensors(expansion, &file)));
    return adapter_seal_finish(folder);
}
