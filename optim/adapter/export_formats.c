#include "optim/adapter/export_formats.h"

#include "optim/adapter/keys.h"
#include "proto/util/alloc.h"

static const struct {
    const char *name, *engine, *objection;
} FORMATS[FORMAT_COUNT] = {
    [FORMAT_PEFT] = {"peft", "peft", "PEFT cannot adapt the router's"},
    [FORMAT_PEFT_REMOTE_CODE] = {"peft-remote-code", NULL,
                                 "the checkpoint has no linear modules for"},
    [FORMAT_GGUF] = {"gguf", "llama.cpp", "llama.cpp would not apply"},
    [FORMAT_SGLANG] = {"sglang", "sglang", "SGLang is not known to apply"},
    [FORMAT_VLLM] = {"vllm", "vllm", "vLLM is not known to apply"},
    [FORMAT_MERGED] = {"merged", NULL,
                       "a merge would be lost in rounding the quantized weights of"},
};

const char *format_name(enum export_format format)
{
    return FORMATS[format].name;
}

const char *format_engine(enum export_format format)
{
    return FORMATS[format].engine;
}

enum export_format format_named(const char *name)
{
    enum export_format format = 0;
    while (format < FORMAT_COUNT && !text_equal(name, FORMATS[format].name) &&
           !text_equal(name, FORMATS[format].engine))
        format++;
    return format;
}

/* A model's own code has a module for each matrix that it stores by itself, the router aside. */
static uint64_t roles_without_module(const struct shape *shape)
{
    uint64_t roles = ROLE_BIT(ROLE_ROUTER);
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (family_spelling_of(shape->family, role))
            roles |= ROLE_BIT(role);
    return roles;
}

static uint64_t unusable_roles(enum export_format format, const struct shape *shape, size_t layer)
{
    const struct family *family = shape->family;
    if (format == FORMAT_PEFT)
        return naming_spelling(shape, NAMING_TRANSFORMERS, ROLE_ROUTER) ? 0 : ROLE_BIT(ROLE_ROUTER);
    if (format == FORMAT_PEFT_REMOTE_CODE)
        return roles_without_module(shape);
    if (format == FORMAT_GGUF) /* no graph of KDA takes an adapter, even for its output */
        return ~family->gguf.targets |
               (shape->attention[layer] == ATTENTION_KDA ? ATTENTION_ROLES : 0);
    if (format == FORMAT_SGLANG)
        return ~family->sglang_targets;
    if (format == FORMAT_VLLM)
        return ~family->vllm_targets;
    if (shape_allows_fp8(shape))
        return ~UINT64_C(0);
    return shape->mxfp4 || shape->int4 ? EXPERT_ROLES : 0;
}

uint64_t format_roles(enum export_format format, const struct shape *shape, size_t layer)
{
    return linear_roles(shape, layer) & ~unusable_roles(format, shape, layer);
}

bool format_suits_model(enum export_format format, const struct shape *shape)
{
    uint64_t roles = 0;
    for (size_t layer = 0; layer < shape->layers; layer++)
        roles |= format_roles(format, shape, layer);
    return roles;
}

/* With what holds it, if others of the adapter have the same last name. */
static const char *short_name(const struct adapter *adapter, enum role named)
{
    const char *leaf = role_leaf(adapter->shape, named), *path = role_path(adapter->shape, named),
               *inner = strchr(path, '.') + 1;
    FOR_EACH_ROLE (role, adapter_roles(adapter) & ~ROLE_BIT(named))
        if (text_equal(leaf, role_leaf(adapter->shape, role)))
            return inner == leaf ? path : inner;
    return leaf;
}

char *format_obstacle(enum export_format format, const struct adapter *adapter)
{
    const struct shape *shape = adapter->shape;
    if (!format_suits_model(format, shape))
        return format == FORMAT_MERGED
                   ? text_printf("a merge would be lost in rounding weights in FP8")
                   : text_printf("%s is not known to take adapters for this family",
                                 FORMATS[format].engine);
    uint64_t roles = 0;
    for (size_t layer = 0; layer < shape->layers; layer++)
        roles |= adapter->spec.targets[layer] & unusable_roles(format, shape, layer);
    char *text = NULL;
    FOR_EACH_ROLE (role, roles) {
        AUTO_FREE char *before = text;
        text = text_printf("%s%s %s", before ? before : FORMATS[format].objection,
                           before ? "," : "", short_name(adapter, role));
    }
    return text;
}
