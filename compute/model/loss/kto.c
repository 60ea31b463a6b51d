/* Kahneman-Tversky optimisation: each answer's reward against a baseline, which is how far the
   model has drifted on answers that do not belong to their prompts. No gradient goes through that.
 */
#include "compute/model/loss/loss.h"

static double drift(const struct loss_set *set)
{
    double sum = 0;
    for (const struct sequence *row = set->rows; row < set->rows + set->count; row++)
        sum += row->mismatch == NO_SEQUENCE ? 0 : sequence_log_ratio(&set->batch[row->mismatch]);
    return sum < 0 ? 0 : sum / (double)set->count;
}

static void judge(const struct loss_set *set)
{
    const double kl = drift(set), together = (double)side_rows(set->rows->marks.side);
    for (struct sequence *row = set->rows; row < set->rows + set->count; row++) {
        const double sign = side_is_wanted(row->marks.side) ? 1 : -1,
                     ratio = sequence_log_ratio(row);
        const double gain = sign * set->beta * (ratio - kl), weight = row->marks.weight / together;
        const double slope = weight * set->beta * loss_sigmoid(gain) * loss_sigmoid(-gain);
        row->judgement =
            (struct judgement){.gradient = (float)(-sign * slope / (double)set->whole.examples),
                               .value = weight * loss_sigmoid(-gain),
                               .reward = set->beta * ratio,
                               .kl = kl};
        if (row->marks.side == SIDE_REJECTED)
            row[-1].judgement.ranked = loss_ranked(sequence_log_ratio(row - 1) - ratio);
        else
            row->judgement.ranked = loss_ranked(sign * ratio);
    }
}

const struct loss KTO_LOSS = {judge, .is_linear = false};
