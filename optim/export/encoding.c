#include "optim/export/encoding.h"

#include "optim/export/expand.h"
#include "optim/export/gguf.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"

enum { SMALL_FILES_BYTES = 8192 };

/* Up to this size, the safer container is worth its copies. */
static const uint64_t PICKLED_ABOVE_BYTES = 1000000000;

uint64_t encoding_bytes(const struct adapter *adapter, const struct export_encoding *encoding)
{
    return SMALL_FILES_BYTES + (encoding->format == FORMAT_GGUF
                                    ? gguf_bytes(adapter, encoding)
                                    : expansion_bytes(adapter, encoding));
}

static int choose_dtype(const char *name, struct export_encoding *encoding)
{
    const enum export_format format = encoding->format;
    if (!name)
        name = format == FORMAT_GGUF ? "fp16" : format == FORMAT_VLLM ? "bf16" : "fp32";
    encoding->dtype = text_equal(name, "fp32")   ? DTYPE_F32
                      : text_equal(name, "bf16") ? DTYPE_BF16
                                                 : DTYPE_F16;
    encoding->q8_0 = text_equal(name, "q8_0");
    if (encoding->dtype == DTYPE_F16 && format != FORMAT_GGUF)
        return REFUSE("--dtype %s is only for --format gguf; give fp32 or bf16", name);
    return STATUS_OK;
}

int encoding_choose(const struct adapter *adapter, enum export_format format, const char *dtype,
                    const char *container, struct export_encoding *encoding)
{
    *encoding = (struct export_encoding){.format = format};
    TRY(choose_dtype(dtype, encoding));
    const bool can_pickle = format != FORMAT_GGUF && expansion_numbers_experts(adapter, format);
    struct export_encoding pickled = *encoding;
    pickled.pickled = true;
    if (text_equal(container, "pickle")) {
        if (!can_pickle)
            return REFUSE("this export as %s has no tensor for each expert, so a pickle would be "
                          "no smaller; leave out --container",
                          format_name(format));
        *encoding = pickled;
    } else if (can_pickle && !text_equal(container, "safetensors")) {
        const uint64_t plain = encoding_bytes(adapter, encoding);
        encoding->pickled =
            plain > PICKLED_ABOVE_BYTES && plain > 2 * encoding_bytes(adapter, &pickled);
    }
    return STATUS_OK;
}

json_t *encoding_outlook(const struct adapter *adapter)
{
    json_t *outlook = json_array();
    for (enum export_format format = 0; format < FORMAT_COUNT; format++) {
        if (format == FORMAT_PEFT_REMOTE_CODE) /* it would only repeat peft's */
            continue;
        AUTO_FREE char *obstacle = format_obstacle(format, adapter);
        json_t *entry = json_pack("{s:s, s:s*, s:s*}", "format", format_name(format), "engine",
                                  format_engine(format), "obstacle", obstacle);
        struct export_encoding encoding;
        if (!obstacle && format != FORMAT_MERGED &&
            encoding_choose(adapter, format, NULL, NULL, &encoding) == STATUS_OK)
            field_set_size(entry, "bytes", encoding_bytes(adapter, &encoding));
        json_array_append_new(outlook, entry);
    }
    return outlook;
}
