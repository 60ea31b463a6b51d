/* How the rows of a trace job fall into groups, each of which becomes a trace. */
#pragma once

#include "proto/formats/tokens.h"
#include "proto/run/job.h"
#include "tracer/routing/recording/excerpt.h"

#include <stdio.h>

struct row_group {
    char *name;       /* unique in the job, and fit for a folder */
    const char *path; /* of its file; NULL if it may draw on several */
    size_t first_row, last_row, rows, tokens;
    bool is_written;
};

struct sources {
    const struct job *job;
    struct token_file data;
    struct row_group *groups;
    size_t group_count;
    size_t *next_rows; /* for each row, the next of its group */
    FILE *texts;       /* reader/encode/texts.h; NULL if there are none */
    json_t *head;      /* their first line */
    size_t next_line;
};

/* Close them even after a failure. */
int sources_open(struct sources *sources, const struct job *job);
void sources_close(struct sources *sources);

/* Whether the only trace goes into --out itself. */
bool sources_are_single(const struct sources *sources);
/* Where a group's trace goes. The caller frees. */
char *sources_folder(const struct sources *sources, size_t group);
/* Free the excerpt even after a failure. */
int sources_excerpt(const struct sources *sources, size_t group, struct excerpt *excerpt);
/* Adds to a manifest the group's tag, source, text and spellings. */
void sources_describe(struct sources *sources, size_t group, const struct excerpt *excerpt,
                      json_t *manifest);
