/* What a run would take if one thing were changed. Each is planned anew, with the same optimizer,
   and but for the first with the same batch. */
#pragma once

#include "compute/plan/plan.h"

/* While the plan still has its sample. */
void remedies_price(struct plan *plan);
