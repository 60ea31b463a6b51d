#include "compute/model/loss/loss.h"

#include <math.h>

const struct loss *loss_of(enum loss_kind kind)
{
    static const struct loss *const LOSSES[LOSS_KINDS] = {[LOSS_SFT] = &SFT_LOSS,
                                                          [LOSS_DPO] = &DPO_LOSS,
                                                          [LOSS_KTO] = &KTO_LOSS,
                                                          [LOSS_ORPO] = &ORPO_LOSS};
    return LOSSES[kind];
}

void loss_judge_batch(struct batch *batch, const double *betas, size_t adapters)
{
    for (struct sequence *row = batch->sequences; row < batch->sequences + batch->count; row++)
        if (row->reference != NO_SEQUENCE)
            row->reference_score = sequence_score(&batch->sequences[row->reference]);
    for (size_t first = 0, end = 0; first < batch->count; first = end) {
        end = batch_set_end(batch, first);
        struct loss_set set = {batch->sequences + first, end - first, .batch = batch->sequences};
        if (set.rows->is_aid)
            continue;
        set.beta =
            betas[set.rows->adapter < 0 || !adapters ? 0 : (size_t)set.rows->adapter % adapters];
        if (first < batch->trained_count)
            set.whole = batch->elsewhere[set.rows->adapter];
        for (const struct sequence *row = set.rows; row < set.rows + set.count; row++)
            loss_size_add(&set.whole, row->count, row->label_count, row->marks.side);
        loss_of(set.rows->loss_kind)->judge(&set);
    }
}

double loss_sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

double loss_log_sigmoid(double x)
{
    return (x < 0 ? x : 0) - log1p(exp(-fabs(x)));
}

double loss_ranked(double margin)
{
    return margin == 0 ? 0.5 : margin > 0;
}
