/* A model family is a description: how its config reads, what its tensors are called and which
   blocks its layers are made of. To add one, write a file in families/: the build lists each
   line there that begins with "const struct family". */
#pragma once

#include "proto/model/config_section.h"
#include "proto/model/tensors.h"

/* Whether the family's class in transformers has a tensor under some name, which is then where PEFT
   looks for its adapter. */
enum holding {
    NOT_HELD,
    HELD_IN_MODULE,    /* the weight of a linear module, for target_modules */
    HELD_AS_PARAMETER, /* a bare one, for target_parameters. List a module's in its own order */
};

/* A stored tensor whose name does not follow from a role's path. It may hold several matrices. */
struct tensor_spelling {
    const char *name; /* within a layer; NULL ends a list */
    enum role role;
    size_t role_count;            /* the rows of so many consecutive roles, one after another */
    bool stacks_experts;          /* and all that again for each expert, along a first axis */
    bool published;               /* the makers' name, and not one that a library saves it under */
    enum holding in_transformers; /* it counts only for linear roles */
};

/* The family in llama.cpp, whose graphs load an adapter of any module but apply only some. */
struct gguf_traits {
    const char *architecture;
    uint64_t targets;
    bool pairs_halves; /* its converter reorders each head's rows of q and k */
};

struct family {
    const char *name;
    const char *const *model_types; /* NULL ends it */
    const char *telltale_key;       /* stands in for an absent model_type; may be NULL */
    bool nested;                    /* the language model is under text_config */
    /* Shapes of the first release name no family, and their fingerprints must not change. */
    bool is_implied;

    /* Fills in the shape, and so chooses the blocks. A key that it does not read is refused,
       unless it is neutral or matches a pattern of `idle_keys`. */
    void (*read_config)(const struct section *text, struct shape *shape);
    const char *const *idle_keys;
    const char *defaults;  /* JSON for absent keys, where they are not Llama's; may be NULL */
    bool may_be_quantized; /* by a quantization_config of FP8 or int4 */

    const char *stem, *stem_in_transformers; /* NULL for "model.", and for the same */
    const char *const *paths; /* by role, where they differ from Llama's; may be NULL */
    const struct tensor_spelling *spellings; /* may be NULL */
    bool has_spare_layers;  /* layers past num_hidden_layers are no part of the model */
    bool has_built_in_chat; /* reader/chat/ has its format, so no template is needed */
    bool needs_remote_code; /* transformers has no class for it */

    /* Sets of ROLE_BIT(): those of --targets, and what SGLang and vLLM are known to apply. PEFT,
       SGLang and a merge must be able to hold the portable ones. */
    uint64_t default_targets, portable_targets, sglang_targets, vllm_targets;
    struct gguf_traits gguf; /* blank if llama.cpp is not known to run it */
};

extern const struct family KIMI_K3, KIMI_LINEAR;

/* NULL past the last. */
const struct family *family_at(size_t index);
/* With `name` NULL, the implied family. NULL if there is none. */
const struct family *family_named(const char *name, bool nested);

bool family_has_type(const struct family *family, const char *model_type);

/* The spelling with this name within a layer, or NULL. */
const struct tensor_spelling *family_spelling(const struct family *family, const char *name);
/* The published spelling that holds this role, or NULL. */
const struct tensor_spelling *family_spelling_of(const struct family *family, enum role role);
