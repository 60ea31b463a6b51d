/* Judged sequences, added up over any number of sweeps and ranks. */
#pragma once

#include "compute/model/batch.h"

enum { WANTED, UNWANTED };

struct tally {
    double value, token_value, examples, tokens;
    double rows[2], rewards[2], scores[2]; /* WANTED and UNWANTED */
    double ranked, kl;
};

void tally_add(struct tally *tally, const struct sequence *sequence);
void tally_merge(struct tally *tally, const struct tally *other);
double tally_loss(const struct tally *tally);
