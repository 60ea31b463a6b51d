/* Which modules a checkpoint leaves unquantized shows in its shards. Activations are never
   quantized here, so a scheme that finds their scales as it goes needs nothing. */
#include "proto/model/dtype.h"
#include "proto/model/families/parts/parts.h"
#include "proto/util/alloc.h"

static const char BLOCKS[] = "{\"fmt\": \"e4m3\", \"activation_scheme\": \"dynamic\","
                             " \"weight_block_size\": [128, 128]}";
static const char ROWS[] = "{\"num_bits\": 8, \"type\": \"float\", \"strategy\": \"channel\","
                           " \"symmetric\": true}";
static const char INT4[] = "{\"num_bits\": 4, \"type\": \"int\", \"strategy\": \"group\","
                           " \"group_size\": 32, \"symmetric\": true, \"actorder\": null}";

static void require_whole(const struct section *text, const struct shape *shape, const char *key,
                          size_t width)
{
    if (width % MXFP4_GROUP)
        problem(text->problems,
                "%s: %s needs widths that are multiples of its group of %d, but %s is %zu; "
                "restore the published config.json",
                text->path, shape->mxfp4 ? "MXFP4" : "int4", MXFP4_GROUP, key, width);
}

void require_whole_groups(const struct section *text, const struct shape *shape,
                          const char *width_key)
{
    require_whole(text, shape, shape->latent ? "routed_expert_hidden_size" : "hidden_size",
                  shape_routed_width(shape));
    require_whole(text, shape, width_key, shape->expert_width);
}

static void read_compressed_tensors(const struct section *scheme, struct shape *shape)
{
    const char *format = json_string_value(section_value(scheme, "format"));
    shape->int4 = text_equal(format, "pack-quantized");
    shape->fp8_rows = text_equal(format, "float-quantized");
    if (!shape->int4 && !shape->fp8_rows) {
        section_reject(scheme, "format", "\"pack-quantized\" or \"float-quantized\"");
        return;
    }
    const char *name = NULL;
    json_t *group = NULL;
    json_object_foreach (section_value(scheme, "config_groups"), name, group) {
        const struct section weights =
            section_within(scheme, json_object_get(group, "weights"), "quantization_config's ");
        section_require(&weights, shape->int4 ? INT4 : ROWS);
    }
    if (shape->int4)
        require_whole_groups(scheme, shape, "moe_intermediate_size");
}

void read_quantization(const struct section *section, struct shape *shape)
{
    const struct section scheme = section_within(
        section, section_value(section, "quantization_config"), "quantization_config.");
    const char *method = json_string_value(section_value(&scheme, "quant_method"));
    if (text_equal(method, "fp8")) {
        section_require(&scheme, BLOCKS);
        shape->fp8_blocks = true;
    } else if (text_equal(method, "compressed-tensors")) {
        read_compressed_tensors(&scheme, shape);
    } else if (scheme.object) {
        section_reject(&scheme, "quant_method", "\"fp8\" or \"compressed-tensors\"");
    }
}
