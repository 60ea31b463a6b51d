/* Stands in for ZeroMQ's sockets, so that none is opened: whatever socket a stage reads gives the
   input's next part, and what it sends is dropped. After the last part, every call fails. */
#pragma once

#include "tests/fuzz/harness/harness.h"

void wire_play(const struct parts *input, size_t first);
