/* From the entries of a YAML file to a command's flags. */
#pragma once

#include "proto/cli/command.h"

/* What the file sets counts as typed, unless the command line sets it too. */
int config_flags_take(const struct flag_sink *sink, const char *path);
