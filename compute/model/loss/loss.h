/* What training makes smaller. Between the head's forward and its backward, a loss takes the
   sequences' scores, the log-probabilities of their labels, and leaves a judgement with each. */
#pragma once

#include "compute/model/batch.h"

/* Sequences of one adapter and one dataset. A chosen one is followed by its rejected one. */
struct loss_set {
    struct sequence *rows;
    size_t count;
    const struct sequence *batch; /* what `mismatch` counts in */
    struct loss_size whole;       /* of these and those of other ranks */
    double beta;
};

struct loss {
    void (*judge)(const struct loss_set *set);
    bool is_linear; /* its gradients do not depend on the scores */
};

extern const struct loss SFT_LOSS, DPO_LOSS, KTO_LOSS, ORPO_LOSS;

const struct loss *loss_of(enum loss_kind kind);
/* Judges every set of the batch. `betas` is by adapter, and its first also serves the base. */
void loss_judge_batch(struct batch *batch, const double *betas, size_t adapters);

static inline double sequence_score(const struct sequence *sequence)
{
    return -sequence->loss;
}

static inline double sequence_log_ratio(const struct sequence *sequence)
{
    return sequence_score(sequence) - sequence->reference_score;
}

double loss_sigmoid(double x);
double loss_log_sigmoid(double x);
/* As in struct judgement. */
double loss_ranked(double margin);
