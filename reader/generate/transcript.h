/* What generate prints. Plain answers stream, one after another; JSON and --compare come at the
   end. */
#pragma once

#include "proto/run/job.h"
#include "reader/generate/answer.h"

#include <stdio.h>

struct transcript {
    const struct settings *settings;
    const struct job_dataset *facts;
    struct tokenizer *tokenizer; /* without one, the text is the ids */
    struct answer_text *answers;
    size_t count, copies;
    size_t streaming, streamed_bytes; /* the answer that is being printed, and how much has been */
    bool has_heading;
    json_t *prompts;
    size_t most_tokens; /* in an answer */
    FILE *log;
};

int transcript_open(struct transcript *self, const struct job *job);
/* Takes a line of compute's output, unless that has ended. */
int transcript_read_sweep(struct transcript *self, FILE *sweeps, bool *has_ended);
/* In a conversation: begins the one answer anew, and prints what is left of it. */
void transcript_begin_turn(struct transcript *self, const char *prompt, size_t most_tokens);
void transcript_end_turn(struct transcript *self);
/* Prints the rest, unfinished answers too. */
void transcript_close(struct transcript *self);
