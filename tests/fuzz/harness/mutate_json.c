#include "tests/fuzz/harness/mutate.h"

#include <jansson.h>

enum { TEXT_BYTES = 256 };

static const char ODD_VALUES[] = "[null, true, false, 0, -1, 0.5, -0.0, 1e-320, 1e30, 1e308,"
                                 " -1e308, \"\", \"\\u0000\", \"0\", [], {}, [[]], [null], [{}]]";

/* A member of an object, or an element of an array. */
struct spot {
    json_t *parent, *value;
    const char *key;
    size_t index;
};

static struct spot some_spot(json_t *root, uint64_t *random)
{
    struct spot spot = {.value = root};
    do {
        json_t *parent = spot.value;
        const size_t index = pick(random, json_array_size(parent) + json_object_size(parent));
        void *member = json_object_iter(parent);
        for (size_t i = 0; member && i < index; i++)
            member = json_object_iter_next(parent, member);
        json_t *value = member ? json_object_iter_value(member) : json_array_get(parent, index);
        if (!value)
            break;
        spot = (struct spot){parent, value, json_object_iter_key(member), index};
    } while (pick(random, 5));
    return spot;
}

/* Starting from nothing is what lets a word of the dictionary stand alone. */
static json_t *changed_text(const char *text, uint64_t *random)
{
    char bytes[TEXT_BYTES] = {0};
    const size_t kept = text && pick(random, 2) ? strnlen(text, sizeof bytes / 2) : 0;
    memcpy(bytes, kept ? text : "", kept);
    return json_stringn(bytes, LLVMFuzzerMutate((uint8_t *)bytes, kept, sizeof bytes));
}

static json_t *changed_value(const json_t *value, json_t *root, uint64_t *random)
{
    const size_t way = pick(random, 6);
    if (way == 0)
        return json_deep_copy(some_spot(root, random).value);
    if (way > 1 && json_is_number(value))
        return json_integer((json_int_t)mutate_number((uint64_t)json_integer_value(value), random));
    if (way > 1 && json_is_string(value))
        return changed_text(json_string_value(value), random);
    json_auto_t *odd = json_loads(ODD_VALUES, JSON_ALLOW_NUL, NULL);
    return json_incref(json_array_get(odd, pick(random, json_array_size(odd))));
}

static void change(json_t *root, uint64_t *random)
{
    const struct spot spot = some_spot(root, random);
    json_auto_t *value = changed_value(spot.value, root, random);
    json_auto_t *name = changed_text(spot.key, random);
    switch (pick(random, 6)) {
    case 0:
        if (spot.key)
            json_object_del(spot.parent, spot.key);
        json_array_remove(spot.parent, spot.index);
        break;
    case 1:
        json_array_insert(spot.parent, spot.index, spot.value);
        json_object_set(spot.parent, json_string_value(name), pick(random, 2) ? value : spot.value);
        break;
    default:
        json_object_set(spot.parent, spot.key, value);
        json_array_set(spot.parent, spot.index, value);
    }
}

uint8_t *mutate_json(struct part part, uint64_t *random, size_t *size)
{
    json_auto_t *root = json_loadb((const char *)part.data, part.size, JSON_ALLOW_NUL, NULL);
    if (!root)
        return NULL;
    change(root, random);
    char *text = json_dumps(root, JSON_COMPACT);
    *size = text ? strlen(text) : 0;
    return (uint8_t *)text;
}
