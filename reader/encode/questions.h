/* The rows of generate's --data, each cut before its last answer. */
#pragma once

#include "proto/run/job.h"
#include "reader/tokenizer/tokenizer.h"

struct question {
    struct token_list prompt;
    const char *text;  /* the last thing that the user said, or else the whole prompt */
    json_t *reference; /* the row's own answer */
};

typedef int question_visitor(void *context, const struct question *question);

/* Without a tokenizer, texts are lists of ids. */
int questions_visit(const struct job *job, const struct tokenizer *tokenizer,
                    struct size_list end_tokens, question_visitor *visit, void *context);
