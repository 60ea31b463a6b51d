/* Experts that are taken out of routing, written as [NAME=]LAYERS:EXPERTS+LAYERS:EXPERTS... */
#pragma once

#include "proto/model/shape.h"

enum { EXPERT_SET_LIMIT = 16 };

/* Refuses a set that is misspelt. */
int expert_set_check(const char *text);
/* Marks it in absent[layers, experts], which starts false. Refuses one that does not fit the model,
   or that leaves a layer fewer experts than a token takes. */
int expert_set_read(const char *text, const struct shape *shape, bool *absent);
/* Of all the model's routed experts, the share that such a set leaves. */
double expert_set_kept(const struct shape *shape, const bool *absent);
/* Its NAME, or else its text, or the start of that. The caller frees. */
char *expert_set_name(const char *text);
