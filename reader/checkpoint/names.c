#include "reader/checkpoint/names.h"

#include "proto/util/alloc.h"
#include "proto/util/cursor.h"

enum {
    LAYER_TENSORS = ROLE_COUNT * PART_COUNT,
    EXPERT_TENSORS = (ROLE_EXPERT_DOWN - ROLE_EXPERT_GATE + 1) * PART_COUNT,
    CODES_A_WORD = 8,
    NAME_BYTES = 200,
};

size_t tensor_dense_limit(const struct shape *shape)
{
    return shape->layers * LAYER_TENSORS;
}

size_t tensor_number_limit(const struct shape *shape)
{
    return tensor_dense_limit(shape) + shape->layers * shape->experts * EXPERT_TENSORS;
}

size_t tensor_number(const struct shape *shape, struct tensor_id id)
{
    if (!role_is_expert(id.role))
        return id.layer * LAYER_TENSORS + id.role * PART_COUNT + id.part;
    return tensor_dense_limit(shape) + (id.layer * shape->experts + id.expert) * EXPERT_TENSORS +
           (id.role - ROLE_EXPERT_GATE) * PART_COUNT + id.part;
}

bool tensor_numbered(const struct shape *shape, size_t number, struct tensor_id *id)
{
    if (number < tensor_dense_limit(shape)) {
        *id = (struct tensor_id){number / LAYER_TENSORS, 0, number % LAYER_TENSORS / PART_COUNT,
                                 number % PART_COUNT};
        if (role_is_expert(id->role) || (role_is_outer(id->role) && id->layer > 0))
            return false;
    } else {
        const size_t within = number - tensor_dense_limit(shape), expert = within / EXPERT_TENSORS;
        *id =
            (struct tensor_id){expert / shape->experts, expert % shape->experts,
                               (enum role)(ROLE_EXPERT_GATE + within % EXPERT_TENSORS / PART_COUNT),
                               within % PART_COUNT};
    }
    return tensor_extent(shape, *id).rows > 0;
}

struct extent tensor_extent(const struct shape *shape, struct tensor_id id)
{
    if (id.part == PART_BIAS && !role_has_bias(shape, id.role))
        return (struct extent){0};
    const struct extent whole = role_extent(shape, id.layer, id.role);
    const enum dtype packing = role_packing(shape, id.role);
    if (id.part == PART_BIAS)
        return (struct extent){whole.rows, 1};
    if (packing)
        return (struct extent){whole.rows, whole.columns / (id.part == PART_SCALES  ? MXFP4_GROUP
                                                            : packing == DTYPE_INT4 ? CODES_A_WORD
                                                                                    : 2)};
    if (id.part == PART_VALUES)
        return whole;
    if (!role_may_be_fp8(shape, id.role))
        return (struct extent){0};
    return shape->fp8_rows ? (struct extent){whole.rows, 1}
                           : (struct extent){divide_up(whole.rows, FP8_GROUP),
                                             divide_up(whole.columns, FP8_GROUP)};
}

enum dtype tensor_published_dtype(const struct shape *shape, struct tensor_id id)
{
    /* Releases in FP8 leave the narrow ones in bf16, and Kimi K3 has the delicate ones in fp32. */
    static const uint64_t NARROW = ROLE_BIT(ROLE_ROUTER) | ROLE_BIT(ROLE_SHARED_OPENING) |
                                   ROLE_BIT(ROLE_BETA) | ROLE_BIT(ROLE_F_A),
                          DELICATE =
                              ROLES_FROM(ROLE_Q_CONV, ROLE_O_NORM) | ROLE_BIT(ROLE_ROUTER_BIAS);
    const enum dtype packing = role_packing(shape, id.role);
    if (id.part == PART_BIAS)
        return DTYPE_BF16;
    if (packing)
        return packing == DTYPE_MXFP4 ? DTYPE_U8 : id.part == PART_SCALES ? DTYPE_BF16 : DTYPE_I32;
    const bool is_fp8 = role_may_be_fp8(shape, id.role) && !(NARROW & ROLE_BIT(id.role)) &&
                        role_extent(shape, id.layer, id.role).columns % MXFP4_GROUP == 0;
    if (id.part == PART_SCALES)
        return is_fp8 ? DTYPE_F32 : DTYPE_OTHER;
    return is_fp8 ? DTYPE_F8_E4M3 : DELICATE & ROLE_BIT(id.role) ? DTYPE_F32 : DTYPE_BF16;
}

/* gpt-oss gives each group of codes an axis of its own. */
static bool is_in_blocks(const struct shape *shape, enum role role)
{
    return role_packing(shape, role) == DTYPE_MXFP4 && family_spelling_of(shape->family, role);
}

size_t tensor_axes(const struct shape *shape, struct tensor_id id, size_t axes[TENSOR_AXES_LIMIT])
{
    const struct extent extent = tensor_extent(shape, id);
    const enum role role = id.role;
    const bool is_kda_rate = role == ROLE_A_LOG && shape->attention[id.layer] == ATTENTION_KDA;
    size_t count = 0;
    if (id.part == PART_BIAS || (is_kda_rate && shape->family->nested)) {
        axes[count++] = is_kda_rate ? size_max(shape->kda_heads, shape->kda_dim) : extent.rows;
        return count;
    }
    const bool is_conv = role >= ROLE_Q_CONV && role <= ROLE_V_CONV;
    const bool is_matrix = role_is_linear(role) || role_is_vocabulary(role) ||
                           role == ROLE_ATTENTION_RES_PROJ || role == ROLE_MLP_RES_PROJ ||
                           role == ROLE_OUTPUT_RES_PROJ;
    if (is_matrix || is_conv || is_kda_rate)
        axes[count++] = extent.rows;
    if (is_conv || is_kda_rate)
        axes[count++] = 1;
    axes[count++] = extent.columns;
    if (is_kda_rate)
        axes[count++] = 1;
    if (id.part == PART_VALUES && is_in_blocks(shape, role)) {
        axes[count - 1] /= MXFP4_GROUP / 2;
        axes[count++] = MXFP4_GROUP / 2;
    }
    return count;
}

size_t tensor_stored_axes(const struct shape *shape, struct tensor_id id,
                          const struct tensor_spelling *spelling, size_t axes[TENSOR_AXES_LIMIT])
{
    const size_t count = tensor_axes(shape, id, axes);
    for (size_t i = 1; spelling && i < spelling->role_count; i++) {
        id.role++;
        axes[0] += tensor_extent(shape, id).rows;
    }
    if (!spelling || !spelling->stacks_experts)
        return count;
    memmove(axes + 1, axes, count * sizeof *axes);
    axes[0] = shape->experts;
    return count + 1;
}

/* What is added to a weight's name. */
static const char *ending_of(const struct shape *shape, struct tensor_id id)
{
    if (id.part == PART_BIAS)
        return "_bias";
    if (is_in_blocks(shape, id.role))
        return id.part == PART_SCALES ? "_scales" : "_blocks";
    if (id.part == PART_SCALES)
        return shape->fp8_blocks ? "_scale_inv" : "_scale";
    return role_packing(shape, id.role) ? "_packed" : "";
}

static bool cut_ending(char *name, const char *ending)
{
    const size_t length = strlen(name), kept = length - size_min(length, strlen(ending));
    if (!text_equal(name + kept, ending))
        return false;
    name[kept] = '\0';
    return true;
}

char *tensor_id_name(const struct shape *shape, struct tensor_id id)
{
    AUTO_FREE char *name = tensor_name(shape, id.layer, id.expert, id.role);
    const bool is_modules_bias = id.part == PART_BIAS && cut_ending(name, ".weight");
    return text_printf("%s%s", name, is_modules_bias ? ".bias" : ending_of(shape, id));
}

/* The name of the weight that a tensor is a part of. */
struct weight_name {
    char text[NAME_BYTES + sizeof ".weight"];
    const char *ending;
    enum tensor_part part;
};

static struct weight_name weight_named_by(const char *name)
{
    static const struct {
        const char *text;
        enum tensor_part part;
    } ENDINGS[] = {{"_packed", PART_VALUES},
                   {"_blocks", PART_VALUES},
                   {"_scale_inv", PART_SCALES},
                   {"_scales", PART_SCALES},
                   {"_scale", PART_SCALES}};
    struct weight_name weight = {.ending = "_bias", .part = PART_BIAS};
    snprintf(weight.text, NAME_BYTES, "%s", name);
    const bool is_modules_bias = cut_ending(weight.text, ".bias");
    if (is_modules_bias || cut_ending(weight.text, "_proj_bias")) {
        snprintf(strchr(weight.text, '\0'), sizeof ".weight", "%s",
                 is_modules_bias ? ".weight" : "_proj");
        return weight;
    }
    size_t i = 0;
    while (i < COUNT_OF(ENDINGS) && !cut_ending(weight.text, ENDINGS[i].text))
        i++;
    weight.ending = i < COUNT_OF(ENDINGS) ? ENDINGS[i].text : "";
    weight.part = i < COUNT_OF(ENDINGS) ? ENDINGS[i].part : PART_VALUES;
    return weight;
}

static bool parse_expert(const struct shape *shape, const char *rest, struct tensor_id *id)
{
    if (!take_number(&rest, &id->expert) || !take_text(&rest, ".") || id->expert >= shape->experts)
        return false;
    for (id->role = ROLE_EXPERT_GATE; id->role <= ROLE_EXPERT_DOWN; id->role++)
        if (take_text(&rest, strrchr(role_path(shape, id->role), '.') + 1))
            return text_equal(rest, ".weight");
    return false;
}

static bool parse_dense(const struct shape *shape, const char *rest, uint64_t roles,
                        struct tensor_id *id)
{
    FOR_EACH_ROLE (role, roles) {
        const char *leaf = rest;
        id->role = role;
        if (take_text(&leaf, role_path(shape, role)) && (!*leaf || text_equal(leaf, ".weight")))
            return true;
    }
    return false;
}

static bool parse_in_layer(const struct shape *shape, const char *rest, struct tensor_id *id)
{
    const struct tensor_spelling *spelling = family_spelling(shape->family, rest);
    if (spelling) {
        id->role = spelling->role;
        return true;
    }
    return take_experts_path(shape, &rest)
               ? parse_expert(shape, rest, id)
               : parse_dense(shape, rest, ATTENTION_ROLES | FEED_ROLES, id);
}

static bool take_layer(const char **at, size_t *layer)
{
    return take_text(at, "layers.") && take_number(at, layer) && take_text(at, ".");
}

const struct tensor_spelling *tensor_spelling_of(const struct shape *shape, const char *name)
{
    const struct weight_name weight = weight_named_by(name);
    const char *rest = weight.text;
    return take_stem(shape, &rest) && take_layer(&rest, &(size_t){0})
               ? family_spelling(shape->family, rest)
               : NULL;
}

/* The frequencies and the shapes of packed matrices follow from the config. An indexer does
   nothing in the rows that we take. */
static bool is_idle(const struct shape *shape, const char *name)
{
    return strstr(name, "rotary_emb.inv_freq") || (shape->int4 && strstr(name, ".weight_shape")) ||
           (shape->index_top_k && strstr(name, ".self_attn.indexer.")) ||
           take_text(&name, "model.visual.");
}

static bool take_head(const struct shape *shape, const char **at)
{
    const size_t prefix = name_head_prefix(shape);
    const bool has_prefix = strncmp(*at, name_stem(shape), prefix) == 0;
    const char *rest = *at + (has_prefix ? prefix : 0);
    if ((!has_prefix && !shape->family->stem_in_transformers) || !take_text(&rest, "lm_head."))
        return false;
    *at = rest;
    return true;
}

enum name_kind tensor_id_parse(const struct shape *shape, const char *name, struct tensor_id *id)
{
    const struct weight_name weight = weight_named_by(name);
    const char *rest = weight.text;
    *id = (struct tensor_id){.part = weight.part};
    bool is_known = false;
    if (take_head(shape, &rest)) {
        id->role = ROLE_HEAD;
        is_known = text_equal(rest, "weight");
    } else if (is_idle(shape, name) || !take_stem(shape, &rest)) {
        return NAME_FOREIGN;
    } else if (!take_layer(&rest, &id->layer)) {
        is_known = parse_dense(shape, rest, OUTER_ROLES & ~ROLE_BIT(ROLE_HEAD), id);
    } else {
        if (id->layer >= shape->layers)
            return shape->family->has_spare_layers ? NAME_FOREIGN : NAME_UNEXPECTED;
        is_known = parse_in_layer(shape, rest, id);
    }
    return is_known && text_equal(weight.ending, ending_of(shape, *id)) &&
                   tensor_extent(shape, *id).rows
               ? NAME_NEEDED
               : NAME_UNEXPECTED;
}
