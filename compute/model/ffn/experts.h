/* The routed experts. Each passes by once and serves all its tokens. */
#pragma once

#include "compute/model/ffn/mlp.h"

/* A round's picks, by expert: expert e has picks[starts[e]] up to picks[starts[e + 1]],
   each `row * top_k + pick`, ascending. */
struct roster {
    uint32_t *starts, *picks;
};

struct expert_room {
    struct roster roster;
    struct rows in, out; /* one tile of an expert's tokens */
    adapter_id *adapters;
    float *agreements;
};

struct expert_room expert_carve(struct workspace *workspace, const struct shape *shape,
                                size_t tokens, size_t tile_rows);
/* Leaves out the rows that are not `wanted`, unless that is NULL. */
void roster_fill(const struct roster *roster, const struct shape *shape, struct rows routes,
                 const bool *wanted);

/* A row for each token of the round, as is block->row_adapters. */
struct expert_traffic {
    struct rows routes;
    struct rows inputs;
    struct rows sums;         /* forward: of the weighted outputs; backward: of inputs' gradients */
    struct rows sum_gradient; /* backward only */
    struct rows agreements;   /* backward only: see router_backward() */
};

/* block->weights are those of `expert`. Both add to traffic->sums. */
void expert_forward(const struct block_context *block, const struct expert_room *room,
                    const struct mlp_room *mlp, size_t expert,
                    const struct expert_traffic *traffic);
void expert_backward(const struct block_context *block, const struct expert_room *room,
                     const struct mlp_room *mlp, size_t expert,
                     const struct expert_traffic *traffic);
