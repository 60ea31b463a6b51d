/* Cutting a batch into chunks that fit the memory. */
#pragma once

#include "compute/budget/budget.h"

/* Sets the budget's layout and pool for `batch_tokens` and that many riding held-out tokens.
   Returns whether they fit; if not, the layout is the smallest. */
bool fit_layout(struct budget *budget, size_t batch_tokens, size_t riding_tokens);
/* As above, for a layout that is already fixed. */
bool fit_pool(struct budget *budget);
size_t fit_least_memory(const struct budget *budget);

/* What is free, less a margin, and within the control group's limit. */
size_t memory_available(void);
