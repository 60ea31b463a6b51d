#include "optim/serve/update.h"

#include "proto/util/alloc.h"

#include <math.h>

static double batch_filling(const struct adapter_state *state)
{
    const struct job *job = state->job;
    const size_t full = size_min(job->layout.batch_tokens,
                                 job_dataset_or_blank(job, state->record->dataset).tokens);
    return state->tokens && full ? (double)state->tokens / (double)full : 1;
}

static bool has_seen_rows(const struct adapter_state *state)
{
    const struct job *job = state->job;
    return state->current.step * job->layout.batch_tokens >=
           job_dataset_or_blank(job, state->record->dataset).tokens;
}

static struct update_step next_step(const struct adapter_state *state, struct pace *pace)
{
    const size_t step = state->current.step + 1;
    *pace = state->current.pace;
    const struct gradient_facts gradient = {state->gradient_norm, batch_filling(state),
                                            state->excess, has_seen_rows(state)};
    return state->rule->is_measured ? pace_advance(pace, &state->hyper, step, gradient)
                                    : update_step_of(&state->hyper, step, state->gradient_norm);
}

double update_next_lr(const struct adapter_state *state)
{
    return next_step(state, &(struct pace){0}).lr;
}

/* Each column of each B has a slope of the loss along itself. Their sum is set against the sum of
   their sizes, which needs no knowledge of the curvature. */
int update_measure_excess(struct adapter_state *state)
{
    state->excess = NAN;
    /* A given rate is kept, and so is what another run has learnt. */
    if (!state->rule->is_measured || state->hyper.has_lr || state->record->source)
        return STATUS_OK;
    const struct adapter *adapter = &state->adapter;
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    AUTO_FREE float *gradients = allocate(BLOCK_FLOATS, sizeof *gradients);
    double sum = 0, sizes = 0;
    for (struct adapter_block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        if (block.factor != FACTOR_B)
            continue;
        TRY(stop_if_damaged(checkpoint_read_values(&state->current, &block, values)));
        TRY(stop_if_damaged(
            gradients_read(&state->gradients, state->current.step + 1, &block, gradients)));
        const size_t rank = factor_extent(adapter, block.layer, block.role, FACTOR_B).columns;
        for (size_t column = 0; column < rank; column++) {
            double slope = 0;
            for (size_t i = column; i < block.count; i += rank)
                slope += (double)values[i] * gradients[i];
            sum += slope;
            sizes += fabs(slope);
        }
    }
    state->excess = sizes > 0 ? sum / sizes : NAN;
    return STATUS_OK;
}

static int read_block(struct adapter_state *state, const struct adapter_block *block, float *values,
                      float *rule_state)
{
    TRY(stop_if_damaged(checkpoint_read_values(&state->current, block, values)));
    return stop_if_damaged(checkpoint_read_state(&state->current, block, rule_state));
}

static bool has_moved(const struct update_slice *slice)
{
    const struct measured_state *state = (const struct measured_state *)slice->state;
    for (size_t i = 0; i < slice->count; i++)
        if (slice->values[i] != state[i].origin)
            return true;
    return false;
}

/* Moves `block` past the slice that begins with it. */
static int update_slice(struct adapter_state *state, const struct update_step *step,
                        struct adapter_block *block, struct adapter_checkpoint *next)
{
    const struct adapter *adapter = &state->adapter;
    const size_t per_value = state->rule->state_per_value;
    const struct extent extent = factor_extent(adapter, block->layer, block->role, block->factor);
    const size_t count = state->rule->is_measured ? extent.rows * extent.columns : block->count;
    AUTO_FREE float *values = allocate((2 + per_value) * count, sizeof *values);
    float *gradients = values + count, *rule_state = values + 2 * count;
    struct adapter_block read = *block;
    for (size_t at = 0; at < count; at += read.count, block_next(adapter, &read)) {
        TRY(read_block(state, &read, values + at, rule_state + per_value * at));
        TRY(stop_if_damaged(gradients_read(&state->gradients, next->step, &read, gradients + at)));
    }
    const struct update_slice slice = {block->factor, extent, count, values, rule_state, gradients};
    state->rule->step(step, &slice);
    if (!floats_are_finite(values, count) || !floats_are_finite(rule_state, per_value * count)) {
        AUTO_FREE char *name = block_tensor_name(adapter, block);
        return FAIL("step %zu, layer %zu: the update of %s overflows, so it was not saved; "
                    "start a new run from the adapter with a lower --lr or --clip",
                    next->step, block->layer, name);
    }
    if (state->rule->is_measured && block->factor == FACTOR_A && has_moved(&slice))
        next->pace.moved_a = true;
    for (size_t at = 0; at < count; at += block->count, block_next(adapter, block))
        TRY(checkpoint_write(next, block, values + at, rule_state + per_value * at));
    return STATUS_OK;
}

int update_apply(struct adapter_state *state, struct adapter_checkpoint *next)
{
    const struct update_step step = next_step(state, &next->pace);
    for (struct adapter_block block = block_first(&state->adapter, 0, 0); block.count;)
        TRY(update_slice(state, &step, &block, next));
    return STATUS_OK;
}

static void stretch(float *values, const struct measured_state *state, size_t count, double length)
{
    /* At 1 the bits must stay, so that a variant's result owes nothing to the others. */
    for (size_t i = 0; length != 1 && i < count; i++)
        values[i] = state[i].origin + (float)length * (values[i] - state[i].origin);
}

int update_revise(struct adapter_state *state, struct adapter_checkpoint *next)
{
    const struct adapter *adapter = &state->adapter;
    next->pace = pace_revised(state->current.pace, state->ruling);
    AUTO_FREE float *values = allocate(BLOCK_FLOATS, sizeof *values);
    AUTO_FREE struct measured_state *kept = allocate(BLOCK_FLOATS, sizeof *kept);
    for (struct adapter_block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        TRY(read_block(state, &block, values, (float *)kept));
        stretch(values, kept, block.count, state->ruling.length);
        TRY(checkpoint_write(next, &block, values, (float *)kept));
    }
    return STATUS_OK;
}

int update_make_trial(struct adapter_state *state, const struct adapter_block *block, size_t trial,
                      float *values)
{
    AUTO_FREE struct measured_state *kept = allocate(block->count, sizeof *kept);
    TRY(stop_if_damaged(checkpoint_read_state(&state->current, block, (float *)kept)));
    stretch(values, kept, block->count, trial_length(trial));
    return STATUS_OK;
}
