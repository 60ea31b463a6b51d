/* Tokens whose residual norm is far above that of the others at some layer. */
#pragma once

#include "tracer/routing/analysis/group.h"

/* Adds a row to the section for each token with a norm of over `ratio` times a layer's median. */
int find_massive_tokens(const struct token_group *group, double ratio, json_t *section);
