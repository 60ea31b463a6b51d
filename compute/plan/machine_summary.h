/* The lines of a plan about the machine: the download, the speeds, and what would help. */
#pragma once

#include "compute/plan/plan.h"

#include <stdio.h>

void machine_summary_print_download(const struct plan *plan, FILE *out);
void machine_summary_print_speeds(const struct plan *plan, FILE *out);
void machine_summary_print_remedies(const struct plan *plan, FILE *out);
/* Adds all of that to the plan's JSON. */
void machine_summary_to_json(const struct plan *plan, json_t *report);
