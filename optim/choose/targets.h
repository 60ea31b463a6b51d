/* --targets and --layers. */
#pragma once

#include "optim/adapter/blocks.h"
#include "proto/cursor.h"

#define MLP_ROLES                                                                \
    (ROLE_BIT(ROLE_MLP_GATE) | ROLE_BIT(ROLE_MLP_UP) | ROLE_BIT(ROLE_MLP_DOWN) | \
     ROLE_BIT(ROLE_SHARED_GATE) | ROLE_BIT(ROLE_SHARED_UP) | ROLE_BIT(ROLE_SHARED_DOWN))
/* What PEFT loads, SGLang has served on Kimi K3, and a merge can hold. */
#define PORTABLE_ROLES (MLP_ROLES | ROLE_BIT(ROLE_O) | ROLE_BIT(ROLE_Q_A) | ROLE_BIT(ROLE_KV_A))

/* "A-B" or "A". NULL is every layer. */
int layers_parse(const char *text, const struct shape *shape, struct range *range);

/* Sets a bit in targets[layer] for each module that the comma-separated list names, and counts in
   `matches` the modules of each name. A layer's routed experts count as one module. */
int targets_select(const char *list, const struct shape *shape, struct range range,
                   uint64_t *targets, json_t *matches);
