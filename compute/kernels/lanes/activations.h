/* Non-linear functions of single rows. */
#pragma once

#include "compute/kernels/lanes/functions.h"

static float exp_sum(float *x, float shift, size_t count)
{
    /* One float would lose the small terms of a whole vocabulary. */
    enum { RUN = 32 * LANES };
    double total = 0;
    for (size_t first = 0; first < count; first += RUN) {
        vec sum = {0};
        for (size_t i = first; i < size_min(first + RUN, count); i += LANES) {
            const size_t left = count - i;
            const vec e = vec_exp(vec_load_upto(x + i, left) - shift);
            vec_store_upto(x + i, e, left);
            sum += left >= LANES ? e : vec_unless(~vec_first(left), e);
        }
        total += vec_sum(sum);
    }
    return (float)total;
}

VEC_INLINE struct curve soft_cap(vec x, float cap)
{
    if (cap == 0)
        return (struct curve){x, vec_of(1)};
    const struct curve unit = vec_tanh(x / cap);
    return (struct curve){cap * unit.value, unit.slope};
}

/* cap(x) sigmoid(x) */
VEC_INLINE struct curve capped_silu(vec x, float cap)
{
    const struct curve capped = soft_cap(x, cap), sigmoid = vec_sigmoid(x);
    return (struct curve){capped.value * sigmoid.value,
                          vec_fma(capped.value, sigmoid.slope, capped.slope * sigmoid.value)};
}

static void glu_row(float *h, const float *gate, const float *up, struct glu glu, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        const size_t left = count - i;
        const vec opening = capped_silu(vec_load_upto(gate + i, left), glu.gate_cap).value;
        vec_store_upto(h + i, opening * soft_cap(vec_load_upto(up + i, left), glu.up_cap).value,
                       left);
    }
}

static void glu_row_backward(float *gate, float *up, const float *h_gradient, struct glu glu,
                             size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        const size_t left = count - i;
        const struct curve opening = capped_silu(vec_load_upto(gate + i, left), glu.gate_cap);
        const struct curve signal = soft_cap(vec_load_upto(up + i, left), glu.up_cap);
        const vec gradient = vec_load_upto(h_gradient + i, left);
        vec_store_upto(gate + i, gradient * signal.value * opening.slope, left);
        vec_store_upto(up + i, gradient * opening.value * signal.slope, left);
    }
}

static void gate_row(float *y, const float *x, const float *gate, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        const size_t left = count - i;
        const vec opening = vec_sigmoid(vec_load_upto(gate + i, left)).value;
        vec_store_upto(y + i, vec_load_upto(x + i, left) * opening, left);
    }
}

static void gate_row_backward(float *x_gradient, float *y, const float *x, float *gate,
                              size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        const size_t left = count - i;
        const struct curve opening = vec_sigmoid(vec_load_upto(gate + i, left));
        const vec signal = vec_load_upto(x + i, left), gradient = vec_load_upto(y + i, left);
        vec_store_upto(x_gradient + i, gradient * opening.value, left);
        vec_store_upto(gate + i, gradient * signal * opening.slope, left);
        vec_store_upto(y + i, signal * opening.value, left);
    }
}

static void silu(float *y, float *slope, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        const struct curve curve = capped_silu(vec_load_upto(x + i, count - i), 0);
        vec_store_upto(y + i, curve.value, count - i);
        vec_store_upto(slope + i, curve.slope, count - i);
    }
}

VEC_INLINE struct curve log_decay(vec z, float rate, float bound)
{
    if (bound == 0) {
        const struct curve softplus = vec_softplus(z);
        return (struct curve){-rate * softplus.value, -rate * softplus.slope};
    }
    const struct curve sigmoid = vec_sigmoid(rate * z);
    return (struct curve){bound * sigmoid.value, bound * rate * sigmoid.slope};
}

static void decay_row(float *decay, float *slope, const float *z, const float *bias, float rate,
                      float bound, size_t count)
{
    for (size_t i = 0; i < count; i += LANES) {
        const size_t left = count - i;
        const vec biased = vec_load_upto(z + i, left) + vec_load_upto(bias + i, left);
        const struct curve g = log_decay(biased, rate, bound);
        vec_store_upto(decay + i, vec_exp(g.value), left);
        vec_store_upto(slope + i, g.slope, left);
    }
}
