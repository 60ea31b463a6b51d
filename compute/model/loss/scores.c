#include "compute/model/loss/scores.h"

#include "compute/kernels/rowwise.h"
#include "compute/kernels/team.h"
#include "compute/profile.h"
#include "proto/util/alloc.h"

#include <math.h>

struct score_room scores_carve(struct workspace *workspace, size_t hidden, size_t rows,
                               size_t chunk_rows, size_t slice_rows, size_t trained_rows)
{
    struct score_room room = {0};
    room.predictions = (struct prediction *)workspace_floats(
        workspace, rows * sizeof(struct prediction) / sizeof(float));
    room.x = workspace_rows(workspace, rows, hidden);
    room.gradient = workspace_rows(workspace, trained_rows, hidden);
    room.label_weight = workspace_rows(workspace, trained_rows, hidden);
    room.logits = workspace_rows(workspace, chunk_rows, slice_rows);
    return room;
}

void scores_add_token(struct score_room *room, const float *x, uint32_t label, bool trained)
{
    room->predictions[room->count] = (struct prediction){.label = label, .largest = -INFINITY};
    memcpy(row_at(room->x, room->count++), x, room->x.width * sizeof *x);
    if (trained)
        rows_clear(rows_range(room->gradient, room->trained++, 1));
}

struct scoring {
    const struct score_room *room;
    const struct matrix *slice;
    size_t first_id, first_row;
};

/* Leaves exp(logit - largest) in the row, with 0 for the label: keeping the label's term apart
   spares the gradient a cancellation when the model is nearly sure. */
static void score_row(void *context, size_t index, size_t worker)
{
    (void)worker;
    const struct scoring *scoring = context;
    const struct score_room *room = scoring->room;
    const size_t row = scoring->first_row + index, count = scoring->slice->rows;
    struct prediction *prediction = &room->predictions[row];
    float *logits = row_at(room->logits, index);

    const float largest = vector_max(logits, count);
    if (largest > prediction->largest) {
        size_t at = 0;
        while (logits[at] != largest)
            at++;
        const float fading = expf(prediction->largest - largest);
        prediction->likeliest = (uint32_t)(scoring->first_id + at);
        prediction->largest = largest;
        prediction->others *= fading;
        if (row < room->trained)
            vector_scale(row_at(room->gradient, row), fading, row_at(room->gradient, row),
                         room->gradient.width);
    }
    const size_t label_at = prediction->label - scoring->first_id;
    if (prediction->label >= scoring->first_id && label_at < count) {
        prediction->label_logit = logits[label_at];
        logits[label_at] = -INFINITY;
        if (row < room->trained)
            matrix_row(row_at(room->label_weight, row), scoring->slice, label_at);
    }
    prediction->others += vector_exp_sum(logits, prediction->largest, count);
}

void scores_add_slice(const struct score_room *room, const struct matrix *slice, size_t first_id,
                      const struct backend *backend, struct precision precision)
{
    for (size_t first = 0, count = 0; first < room->count; first += count) {
        const size_t left = (first < room->trained ? room->trained : room->count) - first;
        count = even_piece(left, room->logits.count);
        const struct rows logits = rows_columns(top(room->logits, count), 0, slice->rows);
        backend_product(backend, logits, rows_range(room->x, first, count), slice,
                        precision.forward);
        profile_charge(ACTIVITY_DENSE_PRODUCTS);
        team_run(count, score_row, &(struct scoring){room, slice, first_id, first});
        profile_charge(ACTIVITY_ACTIVATION);
        if (first < room->trained)
            backend_product(backend, rows_range(room->gradient, first, count), logits, slice,
                            precision.backward | PRODUCT_TRANSPOSED | PRODUCT_ADD);
        profile_charge(ACTIVITY_DENSE_PRODUCTS);
    }
}

static double label_gap(const struct prediction *prediction)
{
    return (double)prediction->label_logit - prediction->largest;
}

double score_of(const struct prediction *prediction)
{
    return -(log(prediction->others + exp(label_gap(prediction))) - label_gap(prediction));
}

void scores_backward(const struct score_room *room, size_t index, float score_gradient, float *dx)
{
    const struct prediction *prediction = &room->predictions[index];
    const double share = -score_gradient / (prediction->others + exp(label_gap(prediction)));
    vector_scale(dx, (float)share, row_at(room->gradient, index), room->x.width);
    vector_add_scaled(dx, (float)(-share * prediction->others), row_at(room->label_weight, index),
                      room->x.width);
}
