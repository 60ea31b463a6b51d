#include "optim/setup/targets.h"

#include "optim/adapter/export_formats.h"
#include "optim/adapter/keys.h"
#include "proto/util/alloc.h"
#include "proto/util/edit_distance.h"
#include "proto/util/fields.h"

int layers_parse(const char *text, const struct shape *shape, struct range *range)
{
    *range = (struct range){0, shape->layers - 1};
    const char *at = text;
    if (text && (!take_range(&at, shape->layers, range) || *at))
        return REFUSE("--layers takes a rising range within this model's 0-%zu, not '%s'",
                      shape->layers - 1, text);
    return STATUS_OK;
}

/* An engine narrows a set to what it applies. Where that takes from the default, the portable
   modules make up for it. */
static uint64_t roles_of_set(bool is_default, const struct shape *shape, const char *engine,
                             size_t layer)
{
    const struct family *family = shape->family;
    const uint64_t present = linear_roles(shape, layer),
                   applied = engine ? format_roles(format_named(engine), shape, layer) : present;
    if (!is_default)
        return family->portable_targets & applied;
    const bool is_narrowed = family->default_targets & present & ~applied;
    return (family->default_targets | (is_narrowed ? family->portable_targets : 0)) & applied;
}

static uint64_t roles_named(const char *target, const struct shape *shape, const char *engine,
                            size_t layer)
{
    if (text_equal(target, "default") || text_equal(target, "portable"))
        return roles_of_set(text_equal(target, "default"), shape, engine, layer);
    uint64_t roles = 0;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        AUTO_FREE char *name = module_name(shape, layer, role);
        if (has_dotted_suffix(name, target))
            roles |= ROLE_BIT(role);
    }
    return roles & linear_roles(shape, layer);
}

static const char *nearer(const char *target, const char *best, const char *other)
{
    return edit_distance(target, other) < edit_distance(target, best) ? other : best;
}

static int refuse_target(const char *target, const struct shape *shape, const char *engine,
                         struct range range)
{
    for (size_t layer = range.first; engine && layer <= range.last; layer++)
        if (roles_named(target, shape, NULL, layer))
            return REFUSE("%s is not known to apply any of the targets '%s' in layers %zu-%zu of "
                          "this model; choose other --targets or --layers, or another --for",
                          engine, target, range.first, range.last);
    uint64_t present = 0;
    for (size_t layer = 0; layer < shape->layers; layer++) {
        if (roles_named(target, shape, engine, layer))
            return REFUSE("the target '%s' matches nothing in layers %zu-%zu, though layer %zu has "
                          "it; widen --layers, or leave it out",
                          target, range.first, range.last, layer);
        present |= linear_roles(shape, layer);
    }
    if (has_dotted_suffix(target, "lm_head") || has_dotted_suffix(target, "embed_tokens"))
        return REFUSE("the target '%.200s' lies outside the layers, where nothing can be adapted; "
                      "leave it out",
                      target);
    const char *nearest = nearer(target, "default", "portable");
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (present & ROLE_BIT(role))
            nearest = nearer(target, nearer(target, nearest, role_leaf(shape, role)),
                             role_path(shape, role));
    return REFUSE("the target '%.200s' matches no linear module in this model's layers; did you "
                  "mean %s?",
                  target, nearest);
}

int targets_select(const char *list, const char *engine, const struct shape *shape,
                   struct range range, uint64_t *targets, json_t *matches)
{
    if (!list || !list[strspn(list, ", ")])
        return REFUSE("--targets is empty; name modules such as q_proj,o_proj, or default");
    AUTO_FREE char *copy = text_printf("%s", list);
    char *rest = NULL;
    for (char *target = strtok_r(copy, ", ", &rest); target; target = strtok_r(NULL, ", ", &rest)) {
        size_t count = 0;
        for (size_t layer = range.first; layer <= range.last; layer++) {
            const uint64_t roles = roles_named(target, shape, engine, layer);
            targets[layer] |= roles;
            count += (size_t)__builtin_popcountll(roles);
        }
        if (!count)
            return refuse_target(target, shape, engine, range);
        field_set_size(matches, target, count);
    }
    return STATUS_OK;
}
