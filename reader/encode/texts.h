#pragma once

#include "proto/run/job.h"

/* For a trace: writes data/0.texts, in lines of JSON. The first has the number of `groups`, any
   `names` that --group-by gave them, and the `spellings` of the ids as in a trace's manifest. Then
   each row of the first dataset has the text that it spells, or null if it came as ids. */
int texts_write(const struct job *job, json_t *groups);
