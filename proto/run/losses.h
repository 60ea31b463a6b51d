/* What the reader, the planner and compute agree on about each loss. */
#pragma once

#include <stdbool.h>

enum loss_kind { LOSS_SFT, LOSS_DPO, LOSS_KTO, LOSS_ORPO, LOSS_KINDS };

const char *loss_name(enum loss_kind kind);
/* Any other name, and NULL, is LOSS_SFT. */
enum loss_kind loss_named(const char *name);

/* It compares each row's score with the reference model's. */
static inline bool loss_has_reference(enum loss_kind kind)
{
    return kind == LOSS_DPO || kind == LOSS_KTO;
}

/* It also scores each prompt with another row's answer. */
static inline bool loss_has_mismatches(enum loss_kind kind)
{
    return kind == LOSS_KTO;
}

/* It also trains on the prompt of a chosen row. */
static inline bool loss_trains_prompts(enum loss_kind kind)
{
    return kind == LOSS_ORPO;
}
