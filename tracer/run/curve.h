/* An adapter's losses so far, as a chart for the terminal. */
#pragma once

#include "proto/run/job.h"

/* Prints nothing before the second step. Every line begins with `indent` blanks. */
int curve_print(const struct job *job, size_t adapter, int indent);
