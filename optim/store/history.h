/* A run's checkpoints/ folder, which has a step-NNNNNN for each step that is kept. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

char *history_partial_path(const char *run, size_t step);

/* The saved steps, newest first. Returns how many there are. The caller frees. */
size_t history_list(const char *run, size_t **steps);

/* Creates the folder, and removes what a killed process left half written or half removed. */
int history_prepare(const char *run);
int history_remove(const char *run, size_t step);

/* Keeps `newest`, the one before it, and the last `keep` of the multiples of `save_every`. */
int history_prune(const char *run, size_t newest, size_t save_every, size_t keep, bool keeps_start);
