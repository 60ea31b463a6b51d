/* Answers that advance in the same sweeps. Attention recalls what came before, so a sweep carries
   only the tokens that are new. Each prints a line of JSON for the program that spells them: what
   it cost, and for each answer an id or null. */
#pragma once

#include "compute/jobs/sampler.h"
#include "compute/sweep/series.h"

struct continuation {
    const uint32_t *unseen; /* what is left of the prompt, and then the newest token */
    size_t unseen_count;    /* 0 once the answer has ended */
    size_t seen, tokens_left;
    uint32_t newest;
    int adapter;
    struct sampler sampler;
    uint8_t slot;  /* that has its state */
    size_t anchor; /* if not 0, the state at this position is left in slot 0 */
};

struct generation {
    struct series series;
    struct continuation *answers;
    size_t count;
    size_t sweeps_printed; /* before it had to start over */
};

/* One more sweep, unless every answer has ended. The engine's logits have a row for each. */
int answers_advance(struct generation *self, bool *have_ended);
