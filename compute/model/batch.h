/* The independent sequences that share one sweep, back to back with no padding. */
#pragma once

#include "proto/formats/tokens.h"
#include "proto/model/adapter_spec.h"
#include "proto/run/losses.h"

#define NO_SEQUENCE SIZE_MAX

/* What a loss makes of a sequence. A pair's `value` and `ranked` stand with its chosen side. */
struct judgement {
    float gradient, prompt_gradient; /* of the step's loss, by the score of each of its tokens */
    double value, token_value;       /* summed: the loss has their means over examples and tokens */
    size_t tokens;                   /* that token_value is of */
    double reward, kl;
    double ranked; /* 1 if rightly, and a half for a tie */
};

/* So that a layer which is done again still finds the state that it began with. */
enum { STATE_SLOTS = 2 };

struct sequence {
    size_t first, count; /* its tokens */
    size_t row;          /* in its dataset; in generation, where its state is kept */
    size_t dataset;
    int adapter;
    uint8_t pruning; /* the number, from 1, of a set of experts that it does without; or 0 */
    bool is_probe;   /* it only tries an update, and its adapter may be a trial */
    bool is_aid;     /* it only gives a score that the loss of another needs */
    size_t label_count, label_bytes;
    size_t past; /* tokens that earlier sweeps of a generation saw */
    enum loss_kind loss_kind;
    struct row_marks marks;
    size_t mismatch;  /* its prompt with another's answer, or NO_SEQUENCE */
    size_t reference; /* itself under the reference model, or NO_SEQUENCE if this is known: */
    double reference_score;
    struct {
        uint8_t from, to;
    } slots; /* in generation: of its STATE_SLOTS, those that have its state before and after */
    /* Left by the head. */
    double loss, prompt_loss; /* summed */
    size_t correct;
    struct judgement judgement;
};

/* What the means of a loss are taken over. */
struct loss_size {
    size_t tokens, labels;
    size_t examples, chosen_tokens; /* a pair is one example */
};

struct batch {
    struct sequence *sequences;
    size_t count, tokens;
    size_t trained_count, trained_tokens;      /* the leading ones want gradients */
    struct loss_size elsewhere[ADAPTER_LIMIT]; /* of the step's batch, what other ranks train */
    uint64_t aid_digest;                       /* of the sequences that are aids */
    /* For each token. */
    uint32_t *ids;
    int32_t *targets; /* the next token's label, or LABEL_MASKED */
    bool *in_prompt;  /* it has a target, but that is no label */
    adapter_id *adapters;
    float *losses; /* of predicting the label; left by the head */
};

void batch_free(struct batch *batch);
/* Labels are unshifted, and may be NULL. */
struct sequence *batch_add(struct batch *batch, const uint32_t *ids, const int32_t *labels,
                           size_t count, int adapter);
/* Gives each token of the newest sequence that has no label the next token as its target. */
void batch_train_prompt(struct batch *batch);
/* Adds a copy of the sequence at `index`, under another adapter. */
struct sequence *batch_copy(struct batch *batch, size_t index, int adapter);
/* Marks all that has been added so far as wanting gradients. */
void batch_train_all(struct batch *batch);

static inline bool batch_has_label(const struct batch *batch, size_t token)
{
    return batch->targets[token] != LABEL_MASKED && !batch->in_prompt[token];
}

/* The end of the sequences from `first` that one mean of a loss is taken over. */
size_t batch_set_end(const struct batch *batch, size_t first);
void loss_size_add(struct loss_size *size, size_t tokens, size_t labels, enum row_side side);

/* Over all labels, once the head has run. */
double batch_mean_loss(const struct batch *batch);
