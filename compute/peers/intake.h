/* Compute's side of the reader: asks for rows of a dataset, checks them, and adds them to a batch.
 */
#pragma once

#include "compute/model/batch.h"
#include "proto/model/shape.h"
#include "proto/wire/bus.h"

/* What the reader sends: a training step's rows, or with step 0, rows in file order. */
struct row_request {
    size_t dataset, step, first_row, max_tokens, seed;
};

int intake_request(struct bus *reader, const struct shape *shape, struct row_request request,
                   message_t **rows);
/* The row at `index`, whose tokens begin at `first`. */
void intake_add_row(struct batch *batch, const message_t *rows, size_t index, size_t first,
                    int adapter);
void intake_add_rows(struct batch *batch, const message_t *rows, int adapter);
/* Of the row, or of the pair that it is in. */
size_t intake_example_tokens(const message_t *rows, size_t index);
/* Adds whole examples up to `room` tokens, and returns their rows. It ends at the first that is too
   long, unless it `skips` those. */
size_t intake_add_fitting(struct batch *batch, const message_t *rows, size_t room, bool skips,
                          int adapter);
