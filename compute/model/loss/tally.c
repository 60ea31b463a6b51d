#include "compute/model/loss/tally.h"

#include "compute/model/loss/loss.h"

void tally_add(struct tally *tally, const struct sequence *sequence)
{
    const struct judgement *own = &sequence->judgement;
    const size_t side = side_is_wanted(sequence->marks.side) ? WANTED : UNWANTED;
    struct tally one = {
        own->value,          own->token_value,      sequence->marks.side != SIDE_REJECTED,
        (double)own->tokens, .ranked = own->ranked, .kl = own->kl};
    one.rows[side] = 1;
    one.rewards[side] = own->reward;
    one.scores[side] = sequence_score(sequence);
    tally_merge(tally, &one);
}

void tally_merge(struct tally *tally, const struct tally *other)
{
    tally->value += other->value;
    tally->token_value += other->token_value;
    tally->examples += other->examples;
    tally->tokens += other->tokens;
    for (size_t side = WANTED; side <= UNWANTED; side++) {
        tally->rows[side] += other->rows[side];
        tally->rewards[side] += other->rewards[side];
        tally->scores[side] += other->scores[side];
    }
    tally->ranked += other->ranked;
    tally->kl += other->kl;
}

double tally_loss(const struct tally *tally)
{
    return tally->value / tally->examples +
           (tally->tokens > 0 ? tally->token_value / tally->tokens : 0);
}
