/* mlp.h on the device. Only an MLP's inputs and outputs cross the bus, with its weights and its
   adapters' factors and gradients. */
#pragma once

#include "compute/model/linear.h"

void fused_mlp_forward(const struct block *block, enum role gate, struct rows y, struct rows x,
                       unsigned options);
void fused_mlp_backward(const struct block *block, enum role gate, struct rows dx, struct rows dy,
                        struct rows x, float *agreement);
