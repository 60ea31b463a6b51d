#include "proto/dataset_flags.h"

const struct flag DATASET_FLAGS[] = {
    {"thinking", FLAG_CHOICE, "auto|on|off", .fallback = "auto",
     .help = "render the thinking channel; auto does for rows that have reasoning"},
    {"effort", FLAG_CHOICE, "low|high|max", .fallback = "max",
     .help = "the effort that a row with thinking declares"},
    {0},
};
