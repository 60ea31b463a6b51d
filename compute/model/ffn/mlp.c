/* An MLP is one flow, so on a device only its ends cross the bus, with its weights and its
   adapters' factors and gradients. */
#include "compute/model/ffn/mlp.h"

#include "compute/model/lora.h"
#include "proto/util/alloc.h"

enum { GATE, UP, DOWN, MATRICES };
enum { INPUT_X, INPUT_DY, INPUT_ONES };
enum { INNER_NARROW, INNER_GATE, INNER_UP, INNER_HIDDEN, INNER_HIDDEN_GRADIENT };

struct mlp {
    const struct block_context *block;
    enum role gate;
    struct rows *gradients; /* in the backward, room to list every factor's */
};

struct mlp_room mlp_carve(struct workspace *workspace, const struct shape *shape, size_t rows,
                          size_t width, bool backward)
{
    struct mlp_room room = {0};
    const bool fused = shape->glu_limit != 0;
    room.gate = workspace_rows(workspace, rows, fused ? 2 * width : width);
    room.up = fused ? room.gate : workspace_rows(workspace, rows, width);
    room.ones = workspace_rows(workspace, rows, shape->moe_bias ? 1 : 0);
    for (size_t row = 0; room.ones.data && row < rows * room.ones.width; row++)
        room.ones.data[row] = 1;
    room.hidden = backward || fused ? workspace_rows(workspace, rows, width) : room.gate;
    room.hidden_gradient = backward ? workspace_rows(workspace, rows, width) : room.gate;
    return room;
}

static struct glu glu_of(const struct shape *shape)
{
    return (struct glu){(float)shape->gate_cap, (float)shape->up_cap, (float)shape->glu_limit,
                        (float)shape->glu_sharpness};
}

static struct lora lora_of(const struct mlp *self, const struct flow_tile *tile, unsigned matrix)
{
    return (struct lora){self->block, self->gate + matrix, self->block->backend, tile->first,
                         tile->inner[INNER_NARROW]};
}

static void frozen_product(const struct lora *lora, struct backend_rows y, struct backend_rows x,
                           unsigned options)
{
    lora->backend->frozen_product(y, x, &lora->block->weights->matrices[lora->role],
                                  options | lora->block->rounding);
    linear_charge(lora->role);
}

/* As a column: [outputs, 1]. Its data is NULL if there is none. */
static struct matrix bias_of(const struct block_context *block, enum role role)
{
    return (struct matrix){DTYPE_F32, block->weights->vectors[role], NULL,
                           block->weights->matrices[role].rows, 1};
}

static void forward(struct lora lora, const struct flow_tile *tile, struct backend_rows y,
                    struct backend_rows x, unsigned options)
{
    const struct matrix bias = bias_of(lora.block, lora.role);
    frozen_product(&lora, y, x, options);
    if (bias.data)
        lora.backend->factor_product(y, tile->inputs[INPUT_ONES], &bias, PRODUCT_ADD, 1);
    lora_forward(&lora, y, x);
}

/* The frozen product comes first, so that its weight reaches a device beside the one before. */
static void backward(struct lora lora, struct backend_rows dx, struct backend_rows dy,
                     struct backend_rows x, unsigned options)
{
    frozen_product(&lora, dx, dy, options | PRODUCT_TRANSPOSED);
    lora_backward(&lora, dy, x);
    lora_add_input_gradient(&lora, dx);
}

static struct backend_rows up_in(const struct flow_tile *tile)
{
    return tile->inner[tile->inner[INNER_UP].width ? INNER_UP : INNER_GATE];
}

static void activate(const struct mlp *self, const struct flow_tile *tile)
{
    const struct backend_rows *inner = tile->inner;
    forward(lora_of(self, tile, GATE), tile, inner[INNER_GATE], tile->inputs[INPUT_X], 0);
    if (inner[INNER_UP].width)
        forward(lora_of(self, tile, UP), tile, inner[INNER_UP], tile->inputs[INPUT_X], 0);
    self->block->backend->glu_forward(inner[INNER_HIDDEN], inner[INNER_GATE], up_in(tile),
                                      glu_of(self->block->shape));
}

static void forward_tile(void *self, const struct flow_tile *tile)
{
    activate(self, tile);
    forward(lora_of(self, tile, DOWN), tile, tile->outputs[0], tile->inner[INNER_HIDDEN],
            tile->output_options);
}

static void backward_tile(void *context, const struct flow_tile *tile)
{
    const struct mlp *self = context;
    const struct backend *backend = self->block->backend;
    const struct backend_rows x = tile->inputs[INPUT_X], dy = tile->inputs[INPUT_DY],
                              dx = tile->outputs[0], agreement = tile->outputs[1],
                              *inner = tile->inner;
    activate(self, tile);
    backward(lora_of(self, tile, DOWN), inner[INNER_HIDDEN_GRADIENT], dy, inner[INNER_HIDDEN], 0);
    if (agreement.width)
        backend->row_dots(agreement, inner[INNER_HIDDEN_GRADIENT], inner[INNER_HIDDEN]);
    const struct matrix bias = bias_of(self->block, self->gate + DOWN);
    if (agreement.width && bias.data)
        backend->factor_product(agreement, dy, &bias, PRODUCT_TRANSPOSED | PRODUCT_ADD, 1);
    backend->glu_backward(inner[INNER_GATE], up_in(tile), inner[INNER_HIDDEN_GRADIENT],
                          glu_of(self->block->shape));
    backward(lora_of(self, tile, GATE), dx, inner[INNER_GATE], x, 0);
    if (inner[INNER_UP].width)
        backward(lora_of(self, tile, UP), dx, inner[INNER_UP], x, PRODUCT_ADD);
}

/* Tells the flow what an adapter needs: room at its rank, and in the backward its gradients. */
static void allow_for(const struct mlp *self, int adapter, struct flow *flow)
{
    struct rows *narrow = &flow->inner[INNER_NARROW];
    for (enum role role = self->gate; role < self->gate + MATRICES; role++) {
        struct lora_factors factors;
        if (!lora_factors_of(self->block, adapter, role, &factors))
            continue;
        const size_t rank = factors.a.rows;
        narrow->width = size_max(narrow->width, rank);
        if (!self->gradients)
            continue;
        self->gradients[flow->sum_count++] = rows_of(factors.a_gradient, rank, factors.a.columns);
        self->gradients[flow->sum_count++] = rows_of(factors.b_gradient, factors.b.rows, rank);
    }
}

/* `flow` has its inputs, its outputs and its compute(). */
static void run(struct mlp *self, const struct mlp_room *room, struct flow *flow)
{
    const struct block_context *block = self->block;
    const struct matrix *matrices = block->weights->matrices + self->gate;
    const size_t width = matrices[DOWN].columns;
    if (block->weights->vectors[self->gate])
        flow->inputs[INPUT_ONES] = top(room->ones, flow->inputs[INPUT_X].count);
    flow->context = self;
    flow->sums = self->gradients;
    flow->inner[INNER_NARROW] = block->narrow;
    flow->inner[INNER_NARROW].width = 0;
    flow->inner[INNER_GATE] = rows_columns(room->gate, 0, matrices[GATE].rows);
    flow->inner[INNER_UP] = rows_columns(room->up, 0, matrices[UP].rows);
    flow->inner[INNER_HIDDEN] = rows_columns(room->hidden, 0, width);
    if (self->gradients)
        flow->inner[INNER_HIDDEN_GRADIENT] = rows_columns(room->hidden_gradient, 0, width);
    bool seen[INT8_MAX + 1] = {0};
    for (size_t row = 0; row < flow->inputs[0].count; row++) {
        const adapter_id adapter = block->row_adapters[row];
        if (adapter == NO_ADAPTER || seen[adapter])
            continue;
        seen[adapter] = true;
        allow_for(self, adapter, flow);
    }
    block->backend->run(flow);
    linear_charge(self->gate); /* a device ends its work only now */
}

void mlp_forward(const struct block_context *block, const struct mlp_room *room, enum role gate,
                 struct rows y, struct rows x, unsigned options)
{
    run(&(struct mlp){block, gate, NULL}, room,
        &(struct flow){
            .inputs = {x}, .outputs = {y}, .add = options & PRODUCT_ADD, .compute = forward_tile});
}

void mlp_backward(const struct block_context *block, const struct mlp_room *room, enum role gate,
                  struct rows dx, struct rows dy, struct rows x, float *agreement)
{
    struct rows gradients[ADAPTER_LIMIT * MATRICES * 2];
    run(&(struct mlp){block, gate, gradients}, room,
        &(struct flow){.inputs = {x, dy},
                       .outputs = {dx, rows_of(agreement, x.count, agreement ? 1 : 0)},
                       .compute = backward_tile});
}
