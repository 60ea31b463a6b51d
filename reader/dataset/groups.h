/* --group-by: rows fall into groups by the value of a column. */
#pragma once

#include "reader/dataset/dataset.h"

/* The index of the example's group in request->groups, which gains it if it is new. */
int group_of(const struct example *example, const struct data_request *request, size_t *index);
