#include "proto/run/losses.h"

#include "proto/util/alloc.h"

static const char *const NAMES[LOSS_KINDS] = {"sft", "dpo", "kto", "orpo"};

const char *loss_name(enum loss_kind kind)
{
    return NAMES[kind];
}

enum loss_kind loss_named(const char *name)
{
    for (enum loss_kind kind = 0; kind < LOSS_KINDS; kind++)
        if (text_equal(name, NAMES[kind]))
            return kind;
    return LOSS_SFT;
}
