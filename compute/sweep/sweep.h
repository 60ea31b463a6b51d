/* One pass of the batch through the model, layer by layer: forward, the head, and backward if any
   sequence wants gradients. Every job is made of these. */
#pragma once

#include "compute/sweep/engine.h"

/* Runs from engine->resume_point.position to the end. From position 0 it first empties scratch. */
int sweep_run(struct engine *engine);
/* A fresh sweep that is not meant to be resumed. */
int sweep_once(struct engine *engine, size_t step);

/* One layer or the head, with its weights already planned. Leaves the resume point alone. */
int sweep_position(struct engine *engine, size_t position);
/* What took less time is cheaper to redo than to sync. */
bool sweep_is_worth_syncing(double seconds);
/* Ends the transaction of a position that took `seconds`. */
int sweep_commit(struct engine *engine, double seconds);

/* The workspace that the largest part of a sweep needs. */
size_t sweep_workspace_bytes(const struct shape *shape, const struct job_layout *layout);
