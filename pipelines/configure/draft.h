/* A command line to the first draft of a job's run.json. */
#pragma once

#include <jansson.h>

/* argv[0] is the job's name. The draft of a run that exists holds it under "previous". */
int draft_from_arguments(int argc, char **argv, json_t **draft);
