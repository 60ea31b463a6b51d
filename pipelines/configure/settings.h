/* The rules among a job's flags, and the defaults that follow from other flags. */
#pragma once

#include <jansson.h>

struct command_line {
    const char *job; /* "train" for resume too */
    int argc;
    char **argv;
    const json_t *typed; /* the parsed flags */
};

/* Checks and completes `settings`. `previous` is the stored run, or NULL. *protocol becomes the
   record of the job's protocol, if it has one. */
int settings_settle(const struct command_line *line, const json_t *previous, json_t *settings,
                    json_t **protocol);
