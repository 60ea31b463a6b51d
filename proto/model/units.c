#include "proto/model/units.h"

#include "proto/util/alloc.h"

enum { HEAD_SLICE_VALUES = 32 << 20, EMBEDDING_SLICE_VALUES = 16 << 10, DENSE_UNITS = 2 };

static size_t final_number(const struct unit_map *map)
{
    return map->layers * (DENSE_UNITS + map->experts);
}

static size_t head_slices(const struct unit_map *map)
{
    return divide_up(map->vocabulary, map->head_rows);
}

struct unit_map unit_map_of(const struct shape *shape, size_t head_rows)
{
    if (!head_rows)
        head_rows = size_min(4096, round_up(divide_up(HEAD_SLICE_VALUES, shape->hidden), 64));
    struct unit_map map = {
        .layers = shape->layers,
        .experts = shape->experts,
        .vocabulary = shape->vocabulary,
        .head_rows = size_min(head_rows, shape->vocabulary),
        .embedding_rows = size_min(head_rows, divide_up(EMBEDDING_SLICE_VALUES, shape->hidden)),
    };
    map.count =
        final_number(&map) + 1 + head_slices(&map) + divide_up(map.vocabulary, map.embedding_rows);
    return map;
}

uint32_t unit_number(const struct unit_map *map, struct unit unit)
{
    const size_t layer = unit.layer * (DENSE_UNITS + map->experts), final = final_number(map);
    const size_t first[] = {
        [UNIT_ATTENTION] = layer,
        [UNIT_FEED] = layer + 1,
        [UNIT_EXPERT] = layer + DENSE_UNITS,
        [UNIT_FINAL] = final,
        [UNIT_HEAD] = final + 1,
        [UNIT_EMBEDDING] = final + 1 + head_slices(map),
    };
    return (uint32_t)(first[unit.kind] + unit.index);
}

struct unit unit_numbered(const struct unit_map *map, uint32_t number)
{
    if (number < final_number(map)) {
        const size_t layer = number / (DENSE_UNITS + map->experts);
        const size_t within = number % (DENSE_UNITS + map->experts);
        if (within < DENSE_UNITS)
            return (struct unit){within ? UNIT_FEED : UNIT_ATTENTION, layer, 0};
        return (struct unit){UNIT_EXPERT, layer, within - DENSE_UNITS};
    }
    if (number == final_number(map))
        return (struct unit){UNIT_FINAL, 0, 0};
    const size_t slice = number - final_number(map) - 1;
    if (slice < head_slices(map))
        return (struct unit){UNIT_HEAD, 0, slice};
    return (struct unit){UNIT_EMBEDDING, 0, slice - head_slices(map)};
}

uint64_t unit_roles(enum unit_kind kind)
{
    static const uint64_t roles[] = {
        [UNIT_ATTENTION] = ATTENTION_ROLES,
        [UNIT_FEED] = FEED_ROLES,
        [UNIT_EXPERT] = EXPERT_ROLES,
        [UNIT_FINAL] = ROLES_FROM(ROLE_OUTPUT_RES_NORM, ROLE_FINAL_NORM),
        [UNIT_HEAD] = ROLE_BIT(ROLE_HEAD),
        [UNIT_EMBEDDING] = ROLE_BIT(ROLE_EMBEDDING),
    };
    return roles[kind];
}

struct extent unit_extent(const struct shape *shape, const struct unit_map *map, struct unit unit,
                          enum role role, size_t *first_row)
{
    struct extent extent = role_extent(shape, unit.layer, role);
    *first_row = 0;
    if (unit.kind == UNIT_HEAD || unit.kind == UNIT_EMBEDDING) {
        const size_t rows = unit.kind == UNIT_HEAD ? map->head_rows : map->embedding_rows;
        *first_row = unit.index * rows;
        extent.rows = size_min(rows, extent.rows - *first_row);
    }
    return extent;
}

size_t expert_stored_bytes(const struct shape *shape, size_t layer)
{
    size_t values = 0;
    FOR_EACH_ROLE (role, EXPERT_ROLES) {
        const struct extent extent = role_extent(shape, layer, role);
        values += extent.rows * extent.columns;
    }
    const enum dtype dtype = shape_expert_dtype(shape);
    if (!dtype_has_nibbles(dtype))
        return values * dtype_bytes(dtype);
    return values / 2 + values / MXFP4_GROUP * dtype_bytes(shape->int4 ? DTYPE_BF16 : DTYPE_U8);
}

void experts_in_name_order(uint32_t *order, size_t count)
{
    uint32_t next = 0;
    for (size_t i = 0; i < count; i++) {
        order[i] = next;
        if (next > 0 && (size_t)next * 10 < count) {
            next *= 10;
            continue;
        }
        while (next > 9 && (next % 10 == 9 || next + 1 >= count))
            next /= 10;
        next++;
    }
}
