/* Cross-entropy: the mean over all labels, whichever rows they are in. */
#include "compute/model/loss/loss.h"

static void judge(const struct loss_set *set)
{
    for (struct sequence *row = set->rows; row < set->rows + set->count; row++)
        row->judgement =
            (struct judgement){.gradient = -row->marks.weight / (float)set->whole.labels,
                               .token_value = row->marks.weight * row->loss,
                               .tokens = row->label_count};
}

const struct loss SFT_LOSS = {judge, .is_linear = true};
