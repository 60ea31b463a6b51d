#pragma once

#include "proto/job.h"

/* Writes the job's token files, and fills in run.json's "datasets". */
int datasets_prepare(struct job *job);
