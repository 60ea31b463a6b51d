/* What a training run's files say of its adapters. */
#pragma once

#include "proto/job.h"

#define METRICS_FILE "metrics.jsonl"     /* in each variant's folder */
#define EVALUATIONS_FILE "eval.jsonl"    /* in the run's */
#define GRADIENTS_FILE "gradients.jsonl" /* in its logs/ */
#define TIMELINE_FILE "timeline.jsonl"   /* likewise */
#define NOTICES_FILE "notices.jsonl"     /* likewise */
#define FILL_FILE "fill.jsonl"           /* likewise: the timeline of filling the cache */
#define STATUS_FILE "status.json"        /* in the run's */

/* Where `train --trace` records a step. The caller frees. */
char *step_trace_folder(const char *run, size_t step);

/* An array with, for each adapter: name, adapter (a path), steps, loss, recent_losses, and where
   they were measured held_out_before and held_out_after. The caller releases it. */
int results_load(const struct job *job, json_t **results);
/* One line of text about an element of that array. The caller frees. */
char *result_describe(const json_t *result);
