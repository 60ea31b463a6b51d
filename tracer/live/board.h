/* An adapter's event file for TensorBoard. It repeats every number of metrics.jsonl under "train/",
   and of eval.jsonl under "eval/". */
#pragma once

#include "proto/run/job.h"

struct board {
    char *path;
    int fd;
    uint64_t bytes;
};

/* Writes what the journals hold to a new file, and empties the earlier ones. So after a journal
   has been cut or amended, a TensorBoard that is watching starts over. */
int board_rewrite(struct board *board, const struct job *job, size_t adapter);
/* A line of RUN_METRICS or RUN_HELD_OUT. */
int board_add(struct board *board, enum run_part journal, json_t *line);
int board_sync(const struct board *board);
void board_close(struct board *board);
