/* What a training run's files say of its adapters. */
#pragma once

#include "proto/run/job.h"

/* An array with, for each adapter: name, adapter (a path), steps, loss, first_loss, recent_losses;
   where they were measured held_out_before, held_out_after, held_out_best, best_step and, of
   several files, held_out_files; of preferences, the latest rewards and held_out_rewards; and
   ended_early, worse_than_start, worse_than_best, and their setback in words. The caller releases
   it. */
int results_load(const struct job *job, json_t **results);
/* One line of text about an element of that array. The caller frees. */
char *result_describe(const json_t *result);
/* Likewise, of mean rewards, which may be NaN. */
char *rewards_describe(double chosen, double rejected, double accuracy);
