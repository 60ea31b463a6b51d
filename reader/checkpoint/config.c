#include "reader/checkpoint/config.h"

#include "proto/model/families/parts/parts.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"

static bool has_type(const struct family *family, const json_t *type)
{
    return family_has_type(family, json_string_value(type));
}

static bool admits(const struct family *family, const struct section *section)
{
    const json_t *type = section_value(section, "model_type");
    return !type || has_type(family, type);
}

static bool describes(const struct family *family, const struct section *root,
                      const struct section *text)
{
    const bool is_typed = section_value(root, "model_type") || section_value(text, "model_type");
    return family->nested == (root->object != text->object) && admits(family, root) &&
           admits(family, text) &&
           (is_typed || (family->telltale_key && section_value(text, family->telltale_key)));
}

static bool is_known(const struct section *section)
{
    for (size_t i = 0; family_at(i); i++)
        if (has_type(family_at(i), section_value(section, "model_type")))
            return true;
    return false;
}

static void refuse_type(const struct section *root, const struct section *text)
{
    const bool root_is_unknown = section_value(root, "model_type") && !is_known(root);
    if (!root_is_unknown && is_known(text)) {
        section_reject(root, "text_config", "the form that this model_type is published in");
        return;
    }
    AUTO_FREE char *names = text_printf("one of");
    for (size_t i = 0; family_at(i); i++) {
        AUTO_FREE char *earlier = names;
        names = text_printf("%s%s %s", earlier, i ? "," : "", family_at(i)->name);
    }
    section_reject(root_is_unknown ? root : text, "model_type", names);
}

static const struct family *choose_family(const struct section *root, const struct section *text)
{
    if (!json_is_object(text->object)) {
        section_reject(root, "text_config", "an object");
        return NULL;
    }
    const struct family *found = NULL;
    for (size_t i = 0; family_at(i); i++)
        if (describes(family_at(i), root, text) && (!found || family_at(i)->is_implied))
            found = family_at(i);
    if (!found)
        refuse_type(root, text);
    return found;
}

bool config_to_shape(const json_t *config, const char *path, struct shape *shape,
                     struct problems *problems)
{
    const size_t problems_before = problems->count;
    json_auto_t *read = json_object();
    const struct section root = {config, path, "", problems, read};
    const json_t *nested = section_value(&root, "text_config");
    struct section text = nested ? section_within(&root, nested, "text_config.") : root;
    *shape = (struct shape){.family = choose_family(&root, &text)};
    if (!shape->family)
        return false;

    const char *defaults = shape->family->defaults;
    json_auto_t *completed = json_loads(defaults ? defaults : "{}", 0, NULL);
    json_object_update(completed, (json_t *)text.object);
    text.object = completed;

    section_require(&text, "{\"is_causal\": true}");
    shape->vocabulary = section_width(&text, "vocab_size");
    shape->hidden = section_width(&text, "hidden_size");
    shape->layers = section_size(&text, "num_hidden_layers", 1, LAYER_LIMIT);
    shape->family->read_config(&text, shape);
    if (shape->family->may_be_quantized)
        read_quantization(section_value(&root, "quantization_config") ? &root : &text, shape);
    /* transformers saves a second copy, and the family has read only one. */
    if (nested && json_equal(json_object_get(config, "quantization_config"),
                             json_object_get(completed, "quantization_config")))
        section_value(shape->family->may_be_quantized ? &text : &root, "quantization_config");
    section_refuse_unread(&text, shape->family->idle_keys);
    if (nested) {
        if (section_switch_or(&root, "tie_word_embeddings", false) && !shape->tied_head)
            section_reject(&root, "tie_word_embeddings", "false");
        section_refuse_unread(&root, shape->family->idle_keys);
    }
    return problems->count == problems_before;
}

json_t *config_eos_token_ids(const json_t *config, const struct shape *shape)
{
    json_t *given = json_object_get(config, "eos_token_id");
    if (!given || json_is_null(given))
        given = json_object_get(json_object_get(config, "text_config"), "eos_token_id");
    json_auto_t *listed = json_is_array(given) ? json_incref(given) : json_pack("[O*]", given);
    json_t *ids = json_array();
    for (size_t i = 0; i < json_array_size(listed); i++) {
        json_t *id = json_array_get(listed, i);
        if (json_is_integer(id) && (size_t)json_integer_value(id) < shape->vocabulary)
            json_array_append(ids, id);
    }
    return ids;
}

size_t config_context_length(const json_t *config)
{
    const json_t *text = json_object_get(config, "text_config");
    return field_size(text ? text : config, "max_position_embeddings");
}
