/* The 95 % interval of a difference in mean loss between two models that read the same tokens.
   Neighbouring tokens are not independent, so they are added in clusters. */
#pragma once

#include <stddef.h>

struct paired {
    size_t clusters;
    double difference, tokens;                          /* sums over the clusters */
    double difference_squares, products, token_squares; /* and of their second moments */
};

/* `difference` is summed over the cluster's tokens. */
void paired_add(struct paired *paired, double difference, size_t tokens);
/* Half the interval's width, in nats a token. NaN with fewer than two clusters. */
double paired_margin(const struct paired *paired);
