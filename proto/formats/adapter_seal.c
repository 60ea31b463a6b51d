#include "proto/formats/adapter_seal.h"

#include "proto/formats/safetensors.h"
#include "proto/formats/versions.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#define VERSION_KEY "lazylora_adapter"
#define BASE_MODEL_KEY "lazylora_base_model"
#define STEP_KEY "lazylora_step"
#define TENSORS_KEY "lazylora_tensors_checksum"
#define SETTINGS_KEY "lazylora_settings_checksum"

enum { PIECE_BYTES = 1 << 20 }; /* stored checksums depend on it */

/* The others, such as the base model's name, are the user's to change. */
static const char *const SHAPING_SETTINGS[] = {
    "r",
    "lora_alpha",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "target_modules",
    "target_parameters",
    "layers_to_transform",
};

#define AUTO_TABLE __attribute__((cleanup(tensor_table_free)))

static json_t *spelled(uint64_t checksum)
{
    return json_sprintf("%016" PRIx64, checksum);
}

json_t *adapter_seal_blank(const char *base_model, size_t step)
{
    return json_pack("{s:s, s:o, s:s*, s:o, s:o, s:o}", "format", "pt", VERSION_KEY,
                     json_sprintf("%d", ADAPTER_SEAL_FORMAT), BASE_MODEL_KEY, base_model, STEP_KEY,
                     json_sprintf("%zu", step), TENSORS_KEY, spelled(0), SETTINGS_KEY, spelled(0));
}

/* Either key will do, so that damage to one is not taken for the absence of a seal. */
bool adapter_is_sealed(const json_t *metadata)
{
    return json_object_get(metadata, VERSION_KEY) || json_object_get(metadata, TENSORS_KEY);
}

bool adapter_seal_is_known(const json_t *metadata)
{
    const char *version = field_text(metadata, VERSION_KEY);
    return !version || strtoull(version, NULL, 10) <= ADAPTER_SEAL_FORMAT;
}

const char *adapter_seal_base_model(const json_t *metadata)
{
    return field_text(metadata, BASE_MODEL_KEY);
}

size_t adapter_seal_step(const json_t *metadata)
{
    const char *step = field_text(metadata, STEP_KEY);
    return step ? strtoull(step, NULL, 10) : 0;
}

bool adapter_setting_is_unset(const json_t *value)
{
    if (json_is_string(value))
        return !json_string_length(value) || text_equal(json_string_value(value), "none");
    return !json_is_true(value) && json_number_value(value) == 0 && !json_array_size(value) &&
           !json_object_size(value);
}

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), seed) : seed;
}

/* By value, so that a tool may lay the file out anew, or write 32 as 32.0. */
static int hash_settings(const char *path, uint64_t *hash)
{
    json_auto_t *config = NULL;
    TRY(file_load_json(path, &config));
    *hash = 0;
    for (size_t i = 0; i < COUNT_OF(SHAPING_SETTINGS); i++) {
        const json_t *value = json_object_get(config, SHAPING_SETTINGS[i]);
        if (adapter_setting_is_unset(value))
            continue;
        AUTO_FREE char *text =
            json_is_number(value)
                ? text_printf("%.17g", json_number_value(value))
                : json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS);
        *hash = hash_text(text, hash_text(SHAPING_SETTINGS[i], *hash));
    }
    return STATUS_OK;
}

/* A sum, so that the tensors' order does not count. Leaves the table in file order. */
static int hash_tensors(int fd, const char *path, struct tensor_table *table, uint64_t *sum)
{
    *sum = hash_text(field_text(table->metadata, STEP_KEY),
                     hash_text(adapter_seal_base_model(table->metadata), 0));
    tensor_table_sort_by_offset(table);
    AUTO_FREE char *piece = allocate(PIECE_BYTES, 1);
    for (size_t i = 0; i < table->count; i++) {
        const struct tensor_entry *entry = &table->entries[i];
        AUTO_FREE char *shape = tensor_shape_text(entry->axis_count, entry->axes);
        uint64_t hash =
            hash_text(shape, hash_text(dtype_name(entry->dtype), hash_text(entry->name, 0)));
        for (uint64_t done = 0; done < entry->bytes; done += PIECE_BYTES) {
            const size_t bytes = size_min(PIECE_BYTES, entry->bytes - done);
            TRY(file_read_at(fd, piece, bytes, entry->offset + done, path));
            hash = XXH3_64bits_withSeed(piece, bytes, hash);
            /* The file may be far larger than memory. */
            posix_fadvise(fd, (off_t)(entry->offset + done), (off_t)bytes, POSIX_FADV_DONTNEED);
        }
        *sum += hash;
    }
    return STATUS_OK;
}

int adapter_seal_finish(const char *folder)
{
    AUTO_FREE char *path = text_printf("%s/" ADAPTER_MODEL_NAME, folder);
    AUTO_FREE char *config_path = text_printf("%s/" ADAPTER_CONFIG_NAME, folder);
    AUTO_CLOSE int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0)
        return file_cannot_write(path);
    AUTO_TABLE struct tensor_table table = {0};
    TRY(safetensors_read_table(fd, path, &table));
    uint64_t tensors = 0, settings = 0;
    TRY(hash_tensors(fd, path, &table, &tensors));
    TRY(hash_settings(config_path, &settings));
    /* They are as long as the blanks, so no tensor moves. */
    json_object_set_new(table.metadata, TENSORS_KEY, spelled(tensors));
    json_object_set_new(table.metadata, SETTINGS_KEY, spelled(settings));
    TRY(safetensors_write_table(fd, path, &table));
    return fdatasync(fd) == 0 ? STATUS_OK : file_cannot_write(path);
}

static bool is_recorded(const json_t *metadata, const char *key, uint64_t checksum)
{
    json_auto_t *found = spelled(checksum);
    return json_equal(found, json_object_get(metadata, key));
}

static bool has_spare_bytes(const struct tensor_table *table)
{
    uint64_t used = table->data_offset;
    for (size_t i = 0; i < table->count; i++)
        used += table->entries[i].bytes;
    return used != table->file_bytes;
}

int adapter_seal_verify(const char *folder)
{
    AUTO_FREE char *path = text_printf("%s/" ADAPTER_MODEL_NAME, folder);
    AUTO_FREE char *config_path = text_printf("%s/" ADAPTER_CONFIG_NAME, folder);
    AUTO_CLOSE int fd = -1;
    TRY(file_open_regular(path, &fd, &(size_t){0}));
    AUTO_TABLE struct tensor_table table = {0};
    TRY(safetensors_read_table(fd, path, &table));
    if (!adapter_is_sealed(table.metadata))
        return STATUS_OK;
    TRY(format_check_text(path, field_text(table.metadata, VERSION_KEY), ADAPTER_SEAL_FORMAT));
    uint64_t tensors = 0, settings = 0;
    TRY(hash_tensors(fd, path, &table, &tensors));
    if (!is_recorded(table.metadata, TENSORS_KEY, tensors))
        return REFUSE("%s does not match its checksum; copy the adapter again, from its run's "
                      "checkpoints/ if need be",
                      path);
    if (has_spare_bytes(&table))
        return REFUSE("%s has bytes that belong to no tensor, so PEFT cannot load it; copy the "
                      "adapter again, from its run's checkpoints/ if need be",
                      path);
    TRY(hash_settings(config_path, &settings));
    if (!is_recorded(table.metadata, SETTINGS_KEY, settings))
        return REFUSE("%s does not match its checksum: the rank, alpha or targets have changed; "
                      "copy the adapter again, from its run's checkpoints/ if need be",
                      config_path);
    return STATUS_OK;
}
