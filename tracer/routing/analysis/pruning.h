/* Sets of experts for `lazylora eval --without-experts`. */
#pragma once

#include "proto/model/expert_set.h"
#include "tracer/routing/analysis/study.h"

struct kept_shares {
    size_t count;
    double percents[EXPERT_SET_LIMIT];
};

int kept_shares_parse(const char *list, struct kept_shares *shares);
/* Prints a line for each share: in every layer, all but that share of the experts, the least used
   first. Each group counts the same. */
int print_least_used(const struct study *study, const struct kept_shares *shares);
