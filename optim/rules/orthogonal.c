/* Orthogonalised momentum, as in Muon. A large batch's gradient is sound in all the directions of
   the rank, so each gets a step of one length, and not the few with the steepest slopes. */
#include "optim/rules/polar.h"
#include "optim/rules/update_rule.h"
#include "proto/run/recipe.h"
#include "proto/util/alloc.h"

#include <math.h>

static const float MOMENTUM = 0.4F; /* a few updates cannot afford to lag */
static const double USUAL_RANK = 16;
/* Of the median channel's gradients, and of the largest's. */
static const double QUIET_SHARE = 0.1, DEAD_SHARE = 1e-4;

/* The root mean square of the step's entries. A's rows turn towards the activations, so their
   effect grows with the width itself, and not with its root. */
static double step_size(const struct update_step *step, const struct update_slice *slice)
{
    if (slice->factor == FACTOR_B)
        return step->lr;
    return step->a_length * sqrt((double)slice->extent.rows / USUAL_RANK) /
           (double)slice->extent.columns;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* A's columns or B's rows: one for each input or output of the module. */
struct channels {
    size_t count, rank;
    size_t stride, rank_stride; /* in the matrix */
};

static size_t place_of(struct channels channels, size_t channel, size_t index)
{
    return channel * channels.stride + index * channels.rank_stride;
}

/* A few channels carry huge activations or gradients. The loss bends sharply along them, which
   would hold back all the others, so each is divided by the size of its gradients so far. */
static double *channel_weights(struct channels channels, const struct measured_state *state)
{
    double *sizes = allocate(channels.count, sizeof *sizes);
    AUTO_FREE double *sorted = allocate(channels.count, sizeof *sorted);
    for (size_t channel = 0; channel < channels.count; channel++) {
        for (size_t i = 0; i < channels.rank; i++)
            sizes[channel] += state[place_of(channels, channel, i)].squares;
        sorted[channel] = sizes[channel] = sqrt(sizes[channel]);
    }
    qsort(sorted, channels.count, sizeof *sorted, ascending);
    /* Most channels may be dead, and then the median says nothing. */
    const double floor =
        QUIET_SHARE * fmax(sorted[channels.count / 2], DEAD_SHARE * sorted[channels.count - 1]);
    for (size_t channel = 0; channel < channels.count; channel++)
        sizes[channel] = floor > 0 ? floor / (sizes[channel] + floor) : 0;
    return sizes;
}

/* [channels, rank], with entries whose root mean square is 1, or else all zeros. */
static double *direction_of(struct channels channels, const struct measured_state *state)
{
    const size_t rank = channels.rank, count = channels.count * rank;
    AUTO_FREE double *weights = channel_weights(channels, state);
    double *direction = allocate(count, sizeof *direction), squares = 0;
    for (size_t i = 0; i < count; i++)
        direction[i] = weights[i / rank] * state[place_of(channels, i / rank, i % rank)].momentum;
    orthogonalise(direction, channels.count, rank);
    for (size_t i = 0; i < count; i++) {
        direction[i] *= weights[i / rank];
        squares += direction[i] * direction[i];
    }
    const double scale = squares > 0 ? sqrt((double)count / squares) : 0;
    for (size_t i = 0; i < count; i++)
        direction[i] *= scale;
    return direction;
}

static void orthogonal_step(const struct update_step *step, const struct update_slice *slice)
{
    struct measured_state *state = (struct measured_state *)slice->state;
    for (size_t i = 0; i < slice->count; i++) {
        const float gradient = step->gradient_scale * slice->gradients[i];
        state[i].momentum = MOMENTUM * state[i].momentum + gradient;
        state[i].squares += gradient * gradient;
        state[i].origin = slice->values[i];
    }
    const size_t rows = slice->extent.rows, columns = slice->extent.columns;
    const struct channels channels = slice->factor == FACTOR_A
                                         ? (struct channels){columns, rows, 1, columns}
                                         : (struct channels){rows, columns, columns, 1};
    AUTO_FREE double *direction = direction_of(channels, state);
    const double size = step_size(step, slice);
    const double scale = slice->factor == FACTOR_B ? step->b_scale : 1;
    const float decay = (float)(1 - scale + step->lr * step->weight_decay);
    for (size_t i = 0; i < slice->count; i++) {
        float *value = &slice->values[place_of(channels, i / channels.rank, i % channels.rank)];
        *value -= decay * *value + (float)(size * direction[i]);
    }
}

_Static_assert(sizeof(struct measured_state) == MEASURED_STATE_FLOATS * sizeof(float),
               "the planner counts on it");

const struct update_rule ORTHOGONAL = {
    .state_per_value = MEASURED_STATE_FLOATS, .is_measured = true, .step = orthogonal_step};
