/* The values and the state that go into an adapter's next checkpoint. */
#pragma once

#include "optim/serve/adapter_state.h"

/* Once the gradient is whole. */
int update_measure_excess(struct adapter_state *state);
/* The current ones, moved by the measured gradient. */
int update_apply(struct adapter_state *state, struct adapter_checkpoint *next);
/* The current ones, with the last update as long as the ruling says. */
int update_revise(struct adapter_state *state, struct adapter_checkpoint *next);
/* The learning rate that update_apply() will use. */
double update_next_lr(const struct adapter_state *state);
/* Turns a block's current values into those of a trial. */
int update_make_trial(struct adapter_state *state, const struct adapter_block *block, size_t trial,
                      float *values);
