/* Where compute's time goes. Each piece of work ends by charging the time since the last. */
#pragma once

#include <stddef.h>

enum activity {
    ACTIVITY_DENSE_PRODUCTS,
    ACTIVITY_EXPERT_PRODUCTS,
    ACTIVITY_ADAPTER,
    ACTIVITY_ATTENTION,
    ACTIVITY_ACTIVATION,
    ACTIVITY_ROUTING,
    ACTIVITY_RESIDUAL,
    ACTIVITY_SCRATCH,
    ACTIVITY_COMMIT,
    ACTIVITY_MESSAGES,
    ACTIVITY_WAITING,
    ACTIVITY_COUNT,
};

void profile_charge(enum activity activity);
double profile_seconds(enum activity activity); /* since the process began */
const char *activity_name(enum activity activity);

/* Of at least one timing. Sorts them. */
double median_seconds(double *timings, size_t count);
