/* Each token's score, the log of its label's probability, and that score's gradient, from one pass
   over the head, a slice of the vocabulary at a time. Like a streaming softmax, it keeps sums
   relative to the largest logit so far. */
#pragma once

#include "compute/backend/backend.h"
#include "compute/model/precision.h"
#include "compute/model/workspace.h"

struct prediction {
    uint32_t label, likeliest;
    float label_logit, largest;
    double others; /* the sum of exp(logit - largest) over all but the label */
};

/* A row for each labelled token in hand. The first `trained` of them want a gradient. */
struct score_room {
    struct prediction *predictions;
    struct rows x;            /* after the final norm */
    struct rows gradient;     /* the head's rows but the label's, weighted as in `others` */
    struct rows label_weight; /* the label's row of the head */
    struct rows logits;       /* one chunk of rows by one slice */
    size_t count, trained;
};

struct score_room scores_carve(struct workspace *workspace, size_t hidden, size_t rows,
                               size_t chunk_rows, size_t slice_rows, size_t trained_rows);

/* Takes a row of the final norm's output. Rows that are trained come first. */
void scores_add_token(struct score_room *room, const float *x, uint32_t label, bool trained);
void scores_add_slice(const struct score_room *room, const struct matrix *slice, size_t first_id,
                      const struct backend *backend, struct precision precision);

/* After the last slice. */
double score_of(const struct prediction *prediction);
/* dx = score_gradient times the gradient of the token's score. */
void scores_backward(const struct score_room *room, size_t index, float score_gradient, float *dx);
