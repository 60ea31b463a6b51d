#include "compute/model/lora.h"

bool lora_factors_of(const struct block_context *block, int adapter, enum role role,
                     struct lora_factors *factors)
{
    if (adapter == NO_ADAPTER ||
        !adapter_targets(block->adapters[adapter].spec, block->layer, role))
        return false;
    const struct adapter_view *view = &block->adapters[adapter];
    const struct matrix *frozen = &block->weights->matrices[role];
    const size_t rank = view->spec->rank,
                 slice = role_is_expert(role) ? SLICE_EXPERTS : SLICE_DENSE;
    const size_t a = adapter_offset(view->spec, block->shape, block->layer, role);
    const size_t b = a + rank * frozen->columns;
    *factors = (struct lora_factors){
        .scale = (float)view->spec->scale,
        .a = {DTYPE_F32, view->values[slice] + a, NULL, rank, frozen->columns},
        .b = {DTYPE_F32, view->values[slice] + b, NULL, frozen->rows, rank},
        .a_gradient = view->gradients[slice] + a,
        .b_gradient = view->gradients[slice] + b,
    };
    return true;
}

/* Consecutive rows that share an adapter. */
struct adapter_run {
    size_t first, count;
    struct lora_factors factors;
    struct backend_rows narrow; /* without gaps */
};

/* Moves to the next run whose adapter targets the module. Start from a zeroed one. */
static bool next_run(const struct lora *lora, size_t rows, struct adapter_run *run)
{
    const adapter_id *adapters = lora->block->row_adapters + lora->first_row;
    for (size_t first = run->first + run->count, end = first; first < rows; first = end) {
        while (end < rows && adapters[end] == adapters[first])
            end++;
        if (!lora_factors_of(lora->block, adapters[first], lora->role, &run->factors))
            continue;
        run->first = first;
        run->count = end - first;
        run->narrow = backend_range(lora->narrow, first, run->count);
        run->narrow.width = run->narrow.stride = run->factors.a.rows;
        return true;
    }
    return false;
}

static struct backend_rows in_run(struct backend_rows rows, const struct adapter_run *run)
{
    return backend_range(rows, run->first, run->count);
}

void lora_forward(const struct lora *lora, struct backend_rows y, struct backend_rows x)
{
    const struct backend *backend = lora->backend;
    for (struct adapter_run run = {0}; next_run(lora, x.count, &run);) {
        const struct lora_factors *factors = &run.factors;
        backend->factor_product(run.narrow, in_run(x, &run), &factors->a, 0, factors->scale);
        backend->factor_product(in_run(y, &run), run.narrow, &factors->b, PRODUCT_ADD, 1);
    }
}

void lora_backward(const struct lora *lora, struct backend_rows dy, struct backend_rows x)
{
    const struct backend *backend = lora->backend;
    for (struct adapter_run run = {0}; next_run(lora, dy.count, &run);) {
        const struct lora_factors *factors = &run.factors;
        if (x.memory) {
            backend->factor_product(run.narrow, in_run(x, &run), &factors->a, 0, factors->scale);
            backend->add_outer(factors->b_gradient, in_run(dy, &run), run.narrow);
        }
        backend->factor_product(run.narrow, in_run(dy, &run), &factors->b, PRODUCT_TRANSPOSED,
                                factors->scale);
        if (x.memory)
            backend->add_outer(factors->a_gradient, run.narrow, in_run(x, &run));
    }
}

void lora_add_input_gradient(const struct lora *lora, struct backend_rows dx)
{
    for (struct adapter_run run = {0}; next_run(lora, dx.count, &run);)
        lora->backend->factor_product(in_run(dx, &run), run.narrow, &run.factors.a,
                                      PRODUCT_TRANSPOSED | PRODUCT_ADD, 1);
}
