/* Odds-ratio preference optimisation: cross-entropy on all of the chosen row, less beta times
   log sigmoid of the log odds ratio of the two answers' mean scores. It needs no reference. */
#include "compute/model/loss/loss.h"

#include <math.h>

/* An answer that is certain would have infinite odds. */
static const double NEAREST_ZERO = -1e-12;

static double mean_score(const struct sequence *row)
{
    const double mean = sequence_score(row) / (double)row->label_count;
    return mean > NEAREST_ZERO ? NEAREST_ZERO : mean;
}

static double log_odds(const struct sequence *row)
{
    return mean_score(row) - log(-expm1(mean_score(row)));
}

/* Of that, by the score of one token. */
static double log_odds_slope(const struct sequence *row)
{
    return -1 / expm1(mean_score(row)) / (double)row->label_count;
}

static void judge(const struct loss_set *set)
{
    for (struct sequence *pair = set->rows; pair < set->rows + set->count; pair += 2) {
        const double ratio = log_odds(&pair[0]) - log_odds(&pair[1]), weight = pair->marks.weight;
        const double slope =
                         weight * set->beta * loss_sigmoid(-ratio) / (double)set->whole.examples,
                     token_slope = weight / (double)set->whole.chosen_tokens;
        pair[0].judgement =
            (struct judgement){.gradient = (float)(-token_slope - slope * log_odds_slope(&pair[0])),
                               .prompt_gradient = (float)-token_slope,
                               .value = -weight * set->beta * loss_log_sigmoid(ratio),
                               .token_value = weight * (pair->loss + pair->prompt_loss),
                               .tokens = pair->count - 1,
                               .reward = set->beta * mean_score(&pair[0]),
                               .ranked = loss_ranked(ratio)};
        pair[1].judgement =
            (struct judgement){.gradient = (float)(slope * log_odds_slope(&pair[1])),
                               .reward = set->beta * mean_score(&pair[1])};
    }
}

const struct loss ORPO_LOSS = {judge, .is_linear = false};
