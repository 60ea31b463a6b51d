#include "compute/model/linear.h"

#include "compute/device/offload.h"
#include "compute/kernels/rowwise.h"
#include "compute/profile.h"

bool linear_next_run(const struct block *block, enum role role, size_t rows,
                     struct adapter_run *run)
{
    for (size_t first = run->first + run->count, end = first; first < rows; first = end) {
        const int8_t index = block->row_adapters[first];
        while (end < rows && block->row_adapters[end] == index)
            end++;
        if (index == NO_ADAPTER ||
            !adapter_targets(block->adapters[index].spec, block->layer, role))
            continue;
        const struct adapter_view *view = &block->adapters[index];
        const struct matrix *frozen = &block->weights->matrices[role];
        const size_t rank = view->spec->rank,
                     slice = role_is_expert(role) ? SLICE_EXPERTS : SLICE_DENSE;
        const size_t a = adapter_offset(view->spec, block->shape, block->layer, role);
        const size_t b = a + rank * frozen->columns;
        *run = (struct adapter_run){
            .first = first,
            .count = end - first,
            .scale = (float)view->spec->scale,
            .a = {DTYPE_F32, view->values[slice] + a, NULL, rank, frozen->columns},
            .b = {DTYPE_F32, view->values[slice] + b, NULL, frozen->rows, rank},
            .a_gradient = view->gradients[slice] + a,
            .b_gradient = view->gradients[slice] + b,
        };
        return true;
    }
    return false;
}

static struct rows rows_in(struct rows rows, const struct adapter_run *run)
{
    return rows_range(rows, run->first, run->count);
}

static struct rows narrow_rows(const struct block *block, size_t which,
                               const struct adapter_run *run)
{
    return rows_of(row_at(block->narrow[which], run->first), run->count, run->a.rows);
}

/* scale A x, or transposed, scale B' dy. */
static struct rows to_rank(const struct block *block, size_t which, const struct adapter_run *run,
                           struct rows wide, unsigned transposed)
{
    const struct rows narrow = narrow_rows(block, which, run);
    product(narrow, rows_in(wide, run), transposed ? &run->b : &run->a, transposed);
    vector_scale(narrow.data, run->scale, narrow.data, narrow.count * narrow.width);
    return narrow;
}

static void frozen_product(const struct block *block, enum role role, struct rows y, struct rows x,
                           unsigned options)
{
    /* Rounding the router's input would change which experts are picked. */
    offload_product(y, x, &block->weights->matrices[role],
                    options | (role == ROLE_ROUTER ? 0 : block->rounding));
    profile_charge(role_is_expert(role) ? ACTIVITY_EXPERT_PRODUCTS : ACTIVITY_DENSE_PRODUCTS);
}

void linear_forward(const struct block *block, enum role role, struct rows y, struct rows x,
                    unsigned options)
{
    frozen_product(block, role, y, x, options);
    for (struct adapter_run run = {0}; linear_next_run(block, role, x.count, &run);)
        product(rows_in(y, &run), to_rank(block, 0, &run, x, 0), &run.b, PRODUCT_ADD);
    profile_charge(ACTIVITY_ADAPTER);
}

void linear_backward(const struct block *block, enum role role, struct rows dx, struct rows dy,
                     struct rows x, unsigned options)
{
    for (struct adapter_run run = {0}; linear_next_run(block, role, dy.count, &run);) {
        const struct rows narrow_gradient = to_rank(block, 1, &run, dy, PRODUCT_TRANSPOSED);
        if (!x.data)
            continue;
        product_outer_add(run.a_gradient, narrow_gradient, rows_in(x, &run));
        product_outer_add(run.b_gradient, rows_in(dy, &run), to_rank(block, 0, &run, x, 0));
    }
    profile_charge(ACTIVITY_ADAPTER);
    if (!dx.data)
        return;
    frozen_product(block, role, dx, dy, options | PRODUCT_TRANSPOSED);
    for (struct adapter_run run = {0}; linear_next_run(block, role, dy.count, &run);)
        product(rows_in(dx, &run), narrow_rows(block, 1, &run), &run.a,
                PRODUCT_TRANSPOSED | PRODUCT_ADD);
    profile_charge(ACTIVITY_ADAPTER);
}
