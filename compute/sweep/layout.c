#include "compute/sweep/layout.h"

#include "proto/base.h"
#include "proto/fields.h"

#define SIZES(X)                                                                               \
    X(batch_tokens)                                                                            \
    X(trained_tokens)                                                                          \
    X(sweep_tokens) X(longest) X(chunk_tokens) X(attention_tokens) X(head_tokens) X(head_rows) \
        X(state_sequences) X(rank) X(threads) X(workspace_bytes)
#define PUT(name) field_set_size(object, #name, layout->name);
#define GET(name) layout->name = field_size(object, #name);

void layout_to_json(const struct layout *layout, json_t *object)
{
    SIZES(PUT)
    json_object_set_new(object, "backward", json_boolean(layout->backward));
}

int layout_from_json(const json_t *object, struct layout *layout)
{
    SIZES(GET)
    layout->backward = field_true(object, "backward");
    if (!layout->chunk_tokens || !layout->head_tokens || !layout->threads || !layout->longest ||
        layout->attention_tokens < layout->longest || layout->sweep_tokens < layout->trained_tokens)
        return REFUSE("the layout in run.json is not valid; restore the file, or start a new run");
    return STATUS_OK;
}
