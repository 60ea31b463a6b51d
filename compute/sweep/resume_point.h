/* How far a step has come, and what it has added up so far. A layer is a transaction: its files
   are complete, then the resume point moves past it, and only then are its inputs removed. */
#pragma once

#include "compute/model/loss/tally.h"
#include "compute/store/scratch.h"
#include "proto/model/adapter_spec.h"

struct loss_total {
    double loss; /* summed */
    uint64_t labels, correct;
};

static inline void loss_total_add(struct loss_total *total, struct loss_total part)
{
    total->loss += part.loss;
    total->labels += part.labels;
    total->correct += part.correct;
}

struct resume_point {
    uint64_t serial;
    uint64_t step;
    union {
        uint64_t held_out_row; /* the first in this sweep of the step */
        uint64_t batch_digest; /* of a sweep that fills the cache, whose number may change */
    };
    uint32_t position;  /* the next to run; see read_plan.h */
    uint16_t revision;  /* of the last update, as these sweeps have it */
    uint8_t has_passed; /* that update has stood its trial */
    uint8_t is_traced;  /* as this sweep began, so it leaves out no token */
    struct loss_total trained[ADAPTER_LIMIT], riding[ADAPTER_LIMIT];
    double forward_seconds, backward_seconds, wait_seconds, disk_seconds;
    uint64_t bytes_read, retries, scratch_bytes;
    /* The rest is stored only if it is not all zeros. */
    struct tally trained_preferences[ADAPTER_LIMIT], riding_preferences[ADAPTER_LIMIT];
};

int resume_point_save(struct resume_point *point, struct scratch *scratch, bool durable);
/* All zeros if scratch holds none. */
void resume_point_load(struct resume_point *point, struct scratch *scratch);
