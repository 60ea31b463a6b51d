/* adapter_config.json, as the PEFT library defines it. */
#pragma once

#include "optim/adapter/blocks.h"

#define ADAPTER_CONFIG_NAME "adapter_config.json"

struct adapter_config {
    size_t rank;
    double stated_alpha; /* lora_alpha */
    double alpha;        /* the scale times the rank, which differs from it under use_rslora */
    double dropout;
    uint64_t hash; /* of its content */
};

/* Refuses every setting that would change the adapter's effect, other than the rank and scale. */
int adapter_config_read(const char *folder, struct adapter_config *config);

/* With `numbered_experts`, it describes a file that has tensors for each expert. */
json_t *adapter_config_of(const struct adapter *adapter, bool numbered_experts);
uint64_t adapter_config_hash(const json_t *config);
/* Not atomically: it is for a folder that is not yet in place. */
int adapter_config_write(const char *folder, const json_t *config);
