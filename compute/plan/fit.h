/* Cutting a batch into chunks that fit the memory. */
#pragma once

#include "compute/plan/plan.h"

/* Products gain little beyond the largest chunk, and lose speed below the efficient one. */
enum { LARGEST_CHUNK = 1024, EFFICIENT_CHUNK = 256, SMALLEST_CHUNK = 32 };

/* Sets the plan's layout and pool for `batch_tokens` and that many riding held-out tokens.
   Returns whether they fit; if not, the layout is the smallest. */
bool fit_layout(struct plan *plan, size_t batch_tokens, size_t riding_tokens);
/* As above, for a layout that is already fixed. */
bool fit_pool(struct plan *plan);
/* Whether the disk has as much room to run ahead as it can use. */
bool fit_pool_is_comfortable(const struct plan *plan);
/* Sets the plan's scratch for its layout. Returns whether there is room. */
bool fit_scratch(struct plan *plan);
size_t fit_least_memory(const struct plan *plan);
/* Tells the workload what its layout means for a step's time. fit_layout() does this itself. */
void fit_note_layout(struct plan *plan);
