#include "optim/export/gguf.h"

#include "optim/export/gguf_parts.h"
#include "proto/util/alloc.h"
#include "proto/util/folders.h"
#include "proto/util/progress.h"

#include <glib.h>
#include <math.h>

enum { GGUF_VERSION = 3, ALIGNMENT = 32, METADATA_COUNT = 4 };
enum { VALUE_FLOAT32 = 6, VALUE_STRING = 8 };
enum ggml_type { GGML_F32 = 0, GGML_F16 = 1, GGML_Q8_0 = 8, GGML_BF16 = 30 };
enum { Q8_VALUES = 32, Q8_BYTES = 2 + Q8_VALUES };

static const float F16_LARGEST = 65504;

struct gguf_tensor {
    struct adapter_key key;
    struct gguf_part part;
    struct extent extent;
    enum ggml_type type;
    size_t matrices, matrix_bytes;
    uint64_t offset; /* after the header */
};

struct gguf_layout {
    struct gguf_tensor *tensors;
    size_t count;
    GByteArray *header;
    uint64_t data_bytes;
};

static void layout_free(struct gguf_layout *layout)
{
    free(layout->tensors);
    g_byte_array_unref(layout->header);
}

static void add_tensor(struct gguf_layout *layout, const struct adapter *adapter,
                       const struct export_encoding *encoding, struct adapter_key key,
                       struct gguf_part part)
{
    struct extent extent = factor_extent(adapter, key.layer, key.role, key.factor);
    if (key.factor == FACTOR_B)
        extent.rows = part.rows;
    const size_t values = extent.rows * extent.columns;
    const bool in_blocks = encoding->q8_0 && extent.columns % Q8_VALUES == 0;
    const struct gguf_tensor tensor = {
        key,
        part,
        extent,
        .type = in_blocks                       ? GGML_Q8_0
                : encoding->dtype == DTYPE_F32  ? GGML_F32
                : encoding->dtype == DTYPE_BF16 ? GGML_BF16
                                                : GGML_F16,
        .matrices = role_is_expert(key.role) ? adapter->shape->experts : 1,
        .matrix_bytes =
            in_blocks ? values / Q8_VALUES * Q8_BYTES : values * dtype_bytes(encoding->dtype),
        .offset = layout->data_bytes};
    layout->tensors = reallocate(layout->tensors, layout->count + 1, sizeof tensor);
    layout->tensors[layout->count++] = tensor;
    layout->data_bytes += round_up(tensor.matrices * tensor.matrix_bytes, ALIGNMENT);
}

static void put(GByteArray *header, const void *data, size_t bytes)
{
    g_byte_array_append(header, data, (guint)bytes);
}

static void put_u32(GByteArray *header, uint32_t value)
{
    put(header, &value, sizeof value);
}

static void put_u64(GByteArray *header, uint64_t value)
{
    put(header, &value, sizeof value);
}

static void put_text(GByteArray *header, const char *text)
{
    put_u64(header, strlen(text));
    put(header, text, strlen(text));
}

static void put_text_field(GByteArray *header, const char *key, const char *text)
{
    put_text(header, key);
    put_u32(header, VALUE_STRING);
    put_text(header, text);
}

/* ggml lists the fastest axis first. */
static void put_tensor(GByteArray *header, const struct gguf_tensor *tensor)
{
    const bool is_stack = role_is_expert(tensor->key.role);
    AUTO_FREE char *name = text_printf("blk.%zu.%s.weight.lora_%c", tensor->key.layer,
                                       tensor->part.stem, "ab"[tensor->key.factor]);
    put_text(header, name);
    put_u32(header, is_stack ? 3 : 2);
    put_u64(header, tensor->extent.columns);
    put_u64(header, tensor->extent.rows);
    if (is_stack)
        put_u64(header, tensor->matrices);
    put_u32(header, tensor->type);
    put_u64(header, tensor->offset);
}

static void put_header(struct gguf_layout *layout, const struct adapter *adapter)
{
    GByteArray *header = layout->header;
    put(header, "GGUF", 4);
    put_u32(header, GGUF_VERSION);
    put_u64(header, layout->count);
    put_u64(header, METADATA_COUNT);
    put_text_field(header, "general.architecture", adapter->shape->family->gguf.architecture);
    put_text_field(header, "general.type", "adapter");
    put_text_field(header, "adapter.type", "lora");
    put_text(header, "adapter.lora.alpha");
    put_u32(header, VALUE_FLOAT32);
    put(header, &(float){(float)adapter->alpha}, sizeof(float));
    for (size_t i = 0; i < layout->count; i++)
        put_tensor(header, &layout->tensors[i]);
    put(header, (uint8_t[ALIGNMENT]){0}, round_up(header->len, ALIGNMENT) - header->len);
}

static struct gguf_layout layout_of(const struct adapter *adapter,
                                    const struct export_encoding *encoding)
{
    struct gguf_layout layout = {.header = g_byte_array_new()};
    for (struct adapter_key key = key_first(adapter); key_exists(adapter, &key);
         key_next(adapter, &key)) {
        struct gguf_part parts[GGUF_PART_LIMIT];
        const size_t count = gguf_parts(adapter->shape, key.layer, key.role, parts);
        for (size_t i = 0; i < count; i++)
            add_tensor(&layout, adapter, encoding, key, parts[i]);
    }
    put_header(&layout, adapter);
    return layout;
}

uint64_t gguf_bytes(const struct adapter *adapter, const struct export_encoding *encoding)
{
    __attribute__((cleanup(layout_free))) struct gguf_layout layout = layout_of(adapter, encoding);
    return layout.header->len + layout.data_bytes;
}

static float largest_of(const float *values, size_t count)
{
    float largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(values[i]));
    return largest;
}

/* A small scale is coarse in fp16, so it is rounded up first, and the codes follow from that. */
static void encode_q8_0(uint8_t *block, const float *values, size_t count)
{
    for (; count; count -= Q8_VALUES, values += Q8_VALUES, block += Q8_BYTES) {
        const float wanted = largest_of(values, Q8_VALUES) / INT8_MAX;
        uint16_t half = f16_from_float(wanted);
        if (f16_to_float(half) < wanted)
            half++;
        memcpy(block, &half, sizeof half);
        const float scale = f16_to_float(half);
        for (size_t i = 0; i < Q8_VALUES; i++)
            block[sizeof half + i] = (uint8_t)(half ? lroundf(values[i] / scale) : 0);
    }
}

/* One expert's matrix, or the module's only one. */
static int encode_matrix(struct adapter_file *source, const struct export_encoding *encoding,
                         const struct gguf_tensor *tensor, size_t expert, void *stored)
{
    const struct shape *shape = source->adapter.shape;
    struct adapter_key key = tensor->key;
    key.expert = expert;
    AUTO_FREE float *own = NULL;
    TRY(adapter_file_read_matrix(source, &key, &own));
    gguf_order *row = key.factor == FACTOR_B ? tensor->part.row : NULL,
               *column = key.factor == FACTOR_A ? tensor->part.column : NULL;
    const size_t width = tensor->extent.columns, count = tensor->extent.rows * width;
    AUTO_FREE float *values = allocate(count, sizeof *values);
    for (size_t r = 0; r < tensor->extent.rows; r++)
        for (size_t c = 0; c < width; c++)
            values[r * width + c] =
                own[(row ? row(shape, r) : r) * width + (column ? column(shape, c) : c)];
    if (encoding->dtype == DTYPE_F16 && largest_of(values, count) > F16_LARGEST)
        return REFUSE("%s has values in layer %zu that are too large for fp16; give --dtype bf16",
                      source->file.path, key.layer);
    if (tensor->type == GGML_Q8_0)
        encode_q8_0(stored, values, count);
    else
        dtype_from_float(stored, values, encoding->dtype, count);
    return STATUS_OK;
}

static int write_tensor(struct adapter_file *source, const struct export_encoding *encoding,
                        const struct gguf_tensor *tensor, struct bulk_file *file, uint64_t offset)
{
    const struct adapter *adapter = &source->adapter;
    const size_t bytes = tensor->matrix_bytes;
    AUTO_FREE void *stored = allocate(bytes, 1);
    for (size_t expert = 0, held = SIZE_MAX; expert < tensor->matrices; expert++) {
        const size_t group = expert ? adapter_group(&adapter->spec, adapter->shape, expert) : 0;
        if (group != held)
            TRY(encode_matrix(source, encoding, tensor, expert, stored));
        held = group;
        TRY(bulk_write(file, stored, bytes, offset));
        offset += bytes;
    }
    return bulk_write(file, (uint8_t[ALIGNMENT]){0}, round_up(offset, ALIGNMENT) - offset, offset);
}

int gguf_write(struct adapter_file *source, const struct export_encoding *encoding,
               const char *folder)
{
    __attribute__((cleanup(layout_free))) struct gguf_layout layout =
        layout_of(&source->adapter, encoding);
    AUTO_FREE char *path = text_printf("%s/" GGUF_ADAPTER_NAME, folder);
    struct bulk_file file;
    TRY(bulk_create(&file, path));
    int status = bulk_write(&file, layout.header->data, layout.header->len, 0);
    struct progress progress = progress_start("Exporting");
    for (size_t i = 0; status == STATUS_OK && i < layout.count; i++) {
        const struct gguf_tensor *tensor = &layout.tensors[i];
        progress_update(&progress, (double)tensor->offset / (double)layout.data_bytes, "");
        status = write_tensor(source, encoding, tensor, &file, layout.header->len + tensor->offset);
    }
    progress_clear(&progress);
    return bulk_finish(&file, status);
}

int modelfile_check_base(const char *base)
{
    bool is_plain = !base || base[0];
    for (const char *at = base; at && *at; at++)
        is_plain &= !g_ascii_iscntrl(*at) && *at != '"';
    return is_plain ? STATUS_OK
                    : REFUSE("--ollama-base is empty, or has a quote or a control character; give "
                             "a model's name in Ollama, or a GGUF file");
}

int modelfile_write(const char *base, const char *folder)
{
    /* Ollama looks for a file from where the Modelfile is, and the user named it from here. */
    const bool is_file = base && (file_exists(base) || g_str_has_suffix(base, ".gguf"));
    AUTO_FREE char *whole = is_file ? path_absolute(base) : NULL;
    AUTO_FREE char *path = text_printf("%s/Modelfile", folder);
    AUTO_FREE char *text =
        text_printf("FROM \"%s\"\nADAPTER ./" GGUF_ADAPTER_NAME "\n", whole  ? whole
                                                                      : base ? base
                                                                             : "./" GGUF_BASE_NAME);
    return file_publish(path, text, strlen(text));
}
