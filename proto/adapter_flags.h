#pragma once

#include "proto/flags.h"

/* The flags of training that each --variant may set for itself. */
extern const struct flag ADAPTER_FLAGS[];
