/* Where each matrix of an adapter lies in a safetensors file. */
#pragma once

#include "optim/adapter/blocks.h"
#include "proto/safetensors.h"

/* One factor of one module. */
struct place {
    size_t copies; /* its matrices: 0 if it is absent, 1 if every group shares one */
    enum dtype dtype;
    uint64_t *offsets; /* [copies] */
};

struct tensor_index {
    size_t layers;
    struct place (*places)[ROLE_COUNT][FACTOR_COUNT]; /* by layer */
};

/* Checks every tensor against the model and the adapter's rank, and sets the adapter's targets and
   groups from what it finds. Routed experts may be stacked by group, numbered one by one, or
   stacked with a shared outer factor. The index must be freed even after a failure. */
int tensor_index_build(struct tensor_index *index, const struct tensor_table *table,
                       const char *path, struct adapter *adapter);
void tensor_index_free(struct tensor_index *index);

/* The factor on the side of the routed stream, which SGLang shares among a layer's experts. */
static inline enum factor outer_factor(enum role role)
{
    return role == ROLE_EXPERT_DOWN ? FACTOR_B : FACTOR_A;
}
