/* Direct preference optimisation: -log sigmoid of the margin between a pair's rewards. */
#include "compute/model/loss/loss.h"

static void judge(const struct loss_set *set)
{
    for (struct sequence *pair = set->rows; pair < set->rows + set->count; pair += 2) {
        const double chosen = set->beta * sequence_log_ratio(&pair[0]),
                     rejected = set->beta * sequence_log_ratio(&pair[1]),
                     margin = chosen - rejected;
        const double weight = pair->marks.weight,
                     slope =
                         weight * set->beta * loss_sigmoid(-margin) / (double)set->whole.examples;
        pair[0].judgement = (struct judgement){.gradient = (float)-slope,
                                               .value = -weight * loss_log_sigmoid(margin),
                                               .reward = chosen,
                                               .ranked = loss_ranked(margin)};
        pair[1].judgement = (struct judgement){.gradient = (float)slope, .reward = rejected};
    }
}

const struct loss DPO_LOSS = {judge, .is_linear = false};
