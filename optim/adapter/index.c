#include "optim/adapter/index.h"

#include "optim/adapter/keys.h"
#include "proto/base.h"

static int check_tensor(const struct adapter *adapter, const struct key *key,
                        const struct tensor_entry *entry)
{
    if (!dtype_is_float(entry->dtype))
        return REFUSE("it is not of a float type; save the adapter as float32 or bfloat16");
    const struct extent extent = factor_extent(adapter, key->layer, key->role, key->factor);
    const size_t stacked = role_is_expert(key->role) && !key->numbered;
    if (entry->axis_count == 2 + stacked && entry->axes[stacked] == extent.rows &&
        entry->axes[stacked + 1] == extent.columns &&
        (!stacked || (entry->axes[0] && entry->axes[0] <= adapter->shape->experts)))
        return STATUS_OK;
    AUTO_FREE char *found = tensor_shape_text(entry->axis_count, entry->axes);
    return REFUSE("its shape is %s, but this model and rank %zu need [%s%zu, %zu]; check --model, "
                  "and \"r\" in adapter_config.json",
                  found, adapter->spec.rank, stacked ? "groups, " : "", extent.rows,
                  extent.columns);
}

static int add_tensor(struct tensor_index *index, const struct tensor_entry *entry,
                      struct adapter *adapter)
{
    struct key key;
    TRY(key_parse(adapter->shape, entry->name, &key));
    TRY(check_tensor(adapter, &key, entry));
    const size_t held = entry->axis_count == 3 ? entry->axes[0] : 1;
    const size_t copies = key.numbered ? adapter->shape->experts : held;
    struct place *place = &index->places[key.layer][key.role][key.factor];
    if (!place->copies)
        *place = (struct place){copies, entry->dtype, allocate(copies, sizeof *place->offsets)};
    if (place->dtype != entry->dtype)
        return REFUSE("its type differs from the other experts'; save them all in one type");
    for (size_t i = 0; i < held; i++) {
        if (place->copies != copies || place->offsets[key.expert + i])
            return REFUSE("another tensor holds the same matrix; remove one of them");
        place->offsets[key.expert + i] = entry->offset + i * (entry->bytes / held);
    }
    adapter->spec.targets[key.layer] |= ROLE_BIT(key.role);
    adapter->spec.groups = size_max(adapter->spec.groups, copies);
    return STATUS_OK;
}

static int check_complete(const struct place *place, struct key key, const char *path,
                          const struct adapter *adapter)
{
    const struct shape *shape = adapter->shape;
    AUTO_FREE char *module = key_module(shape, &key);
    const char letter = key.factor == FACTOR_A ? 'A' : 'B';
    if (!place->copies)
        return REFUSE("%s: %s has no lora_%c to go with its other factor; save the adapter again",
                      path, module, letter);
    for (size_t expert = 0; expert < place->copies; expert++)
        if (!place->offsets[expert])
            return REFUSE("%s: %s has no lora_%c for expert %zu; give every expert both factors",
                          path, module, letter, expert);
    const size_t groups = adapter->spec.groups;
    const bool shared =
        place->copies == 1 && groups == shape->experts && key.factor == outer_factor(key.role);
    if (role_is_expert(key.role) && place->copies != groups && !shared)
        return REFUSE("%s: lora_%c of %s has %zu expert groups where others have %zu; give them "
                      "all the same number",
                      path, letter, module, place->copies, groups);
    return STATUS_OK;
}

int tensor_index_build(struct tensor_index *index, const struct tensor_table *table,
                       const char *path, struct adapter *adapter)
{
    index->layers = adapter->shape->layers;
    index->places = allocate(index->layers, sizeof *index->places);
    if (!table->count)
        return REFUSE("%s holds no tensors; save the adapter again", path);
    memset(adapter->spec.targets, 0, sizeof adapter->spec.targets);
    adapter->spec.groups = 1;
    for (size_t i = 0; i < table->count; i++)
        if (add_tensor(index, &table->entries[i], adapter) != STATUS_OK)
            return REFUSE("%s: tensor %.300s would not be applied: %s", path,
                          table->entries[i].name, error_message());
    for (struct key key = key_first(adapter); key_exists(adapter, &key); key_next(adapter, &key))
        TRY(check_complete(&index->places[key.layer][key.role][key.factor], key, path, adapter));
    adapter_count_blocks(adapter);
    return STATUS_OK;
}

void tensor_index_free(struct tensor_index *index)
{
    for (size_t layer = 0; layer < index->layers; layer++)
        for (enum role role = 0; role < ROLE_COUNT; role++)
            for (enum factor factor = 0; factor < FACTOR_COUNT; factor++)
                free(index->places[layer][role][factor].offsets);
    free(index->places);
    *index = (struct tensor_index){0};
}
