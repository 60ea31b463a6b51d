#include "proto/model/expert_set.h"

#include "proto/util/alloc.h"
#include "proto/util/cursor.h"

enum { NAME_LIMIT_BYTES = 60 };

struct set_term {
    bool layers[LAYER_LIMIT], experts[EXPERT_LIMIT];
};

char *expert_set_name(const char *text)
{
    const size_t length = strcspn(text, "=");
    if (text[length])
        return text_printf("%.*s", (int)length, text);
    return text_printf("%.*s%s", NAME_LIMIT_BYTES, text, length > NAME_LIMIT_BYTES ? "..." : "");
}

static bool any_from(const bool *flags, size_t first, size_t end)
{
    return memchr(flags + first, true, end - first) != NULL;
}

static int mark_term(const struct set_term *term, const struct shape *shape, bool *absent)
{
    if (any_from(term->layers, shape->layers, LAYER_LIMIT))
        return REFUSE("the model's layers are 0 to %zu", shape->layers - 1);
    bool has_experts = false;
    for (size_t layer = 0; layer < shape->layers; layer++) {
        if (!term->layers[layer] || !shape_has_experts(shape, layer))
            continue;
        has_experts = true;
        for (size_t expert = 0; expert < shape->experts; expert++)
            absent[layer * shape->experts + expert] |= term->experts[expert];
    }
    if (!has_experts)
        return REFUSE("it names a layer that has no experts");
    if (any_from(term->experts, shape->experts, EXPERT_LIMIT))
        return REFUSE("a layer's experts are 0 to %zu", shape->experts - 1);
    return STATUS_OK;
}

/* Without a shape, it only reads. */
static int read_terms(const char *text, const struct shape *shape, bool *absent)
{
    AUTO_FREE char *copy = text_printf("%s", strchr(text, '=') ? strchr(text, '=') + 1 : text);
    for (char *rest = copy; rest;) {
        char *experts = strsep(&rest, "+");
        const char *layers = strsep(&experts, ":");
        struct set_term term = {0};
        if (!experts || !choose_ranges(layers, LAYER_LIMIT, term.layers) ||
            !choose_ranges(experts, EXPERT_LIMIT, term.experts))
            return REFUSE("'%.40s%s%.40s' is not LAYERS:EXPERTS, as in 3:0,7 or 10-12:5", layers,
                          experts ? ":" : "", experts ? experts : "");
        if (shape)
            TRY(mark_term(&term, shape, absent));
    }
    return STATUS_OK;
}

int expert_set_check(const char *text)
{
    json_auto_t *as_json = json_string(text);
    return as_json ? read_terms(text, NULL, NULL) : REFUSE("the set is not UTF-8");
}

static size_t count_kept(const struct shape *shape, const bool *absent, size_t layer)
{
    size_t kept = 0;
    for (size_t expert = 0; expert < shape->experts; expert++)
        kept += !absent[layer * shape->experts + expert];
    return kept;
}

int expert_set_read(const char *text, const struct shape *shape, bool *absent)
{
    AUTO_FREE char *name = expert_set_name(text);
    if (read_terms(text, shape, absent) != STATUS_OK)
        return REFUSE("--without-experts %s: %s; mend the set", name, error_message());
    for (size_t layer = 0; layer < shape->layers; layer++)
        if (count_kept(shape, absent, layer) < shape->top_k)
            return REFUSE("--without-experts %s leaves layer %zu with %zu experts, and a token "
                          "takes %zu; take out fewer",
                          name, layer, count_kept(shape, absent, layer), shape->top_k);
    return STATUS_OK;
}

double expert_set_kept(const struct shape *shape, const bool *absent)
{
    size_t kept = 0, all = 0;
    for (size_t layer = 0; layer < shape->layers; layer++)
        if (shape_has_experts(shape, layer)) {
            kept += count_kept(shape, absent, layer);
            all += shape->experts;
        }
    return (double)kept / (double)all;
}
