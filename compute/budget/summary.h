/* The plan, for people and as JSON. */
#pragma once

#include "compute/budget/budget.h"

#include <stdio.h>

void summary_print(const struct budget *budget, FILE *out);
void summary_print_json(const struct budget *budget, FILE *out);
