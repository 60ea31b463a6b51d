/* What eval and generate take from a run: its adapters, its model and its held-out data. */
#pragma once

#include "pipelines/configure/rules.h"

/* The run that an adapter's folder is, or lies in, if any. The caller frees. */
char *run_around(const char *adapter);
/* The word of the command line that names an absolute path, or else the path. */
const char *path_as_typed(const struct command_line *line, const char *path);

/* Settles `adapters` and their names, the runs that they belong to, and the model. `adapter` is
   then the first of them. */
int from_run_take_adapters(const struct command_line *line, struct settings *settings);
/* Its --eval-data, read as the run read it. Leaves `data` empty for rows that the run set aside. */
int from_run_take_held_out(struct settings *settings);
