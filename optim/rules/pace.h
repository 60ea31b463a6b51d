/* The step sizes of a measured rule. B's depends on the model and the data, so the first update is
   searched for it, and later gradients correct it. Each later update is checked, and searched if it
   made the loss jump. */
#pragma once

#include "optim/rules/hyperparameters.h"
#include "proto/run/recipe.h"

enum trial_kind { TRIAL_KIND_NONE, TRIAL_KIND_CHECK, TRIAL_KIND_SEARCH };

/* A checkpoint stores it as it is. */
struct pace {
    double b_size;     /* of the entries of B's step, before the schedule's decay */
    double a_length;   /* how far a step moves A's output, beside the activations that it reads */
    double lr;         /* b_size as the last update has it */
    uint32_t revision; /* how often that update's length has been changed */
    uint16_t awaits;   /* the enum trial_kind that it has yet to pass */
    uint16_t moved_a;  /* whether it moved A, as the first from a B of zero does not */
};

/* The probe's loss under one trial, and how that differs from the loss under TRIAL_UNDONE. */
struct trial_loss {
    double loss;  /* not finite, if any of the adapter's rows gave no number */
    double error; /* the standard error of the difference */
};

/* What is known of the gradient that an update follows. */
struct gradient_facts {
    double norm;
    double batch_filling;
    /* From -1, if it asks for more of everything that the adapter adds, to 1 if for less; NAN if
       the adapter's size is to be left alone. */
    double excess;
    bool has_seen_rows; /* which ask for more of what was learnt from them, however harmful */
};

/* Before the first update. */
struct pace pace_first(const struct hyperparameters *hyper, const struct adapter_spec *spec);
/* For the update after the one that `pace` belongs to, which it then describes. */
struct update_step pace_advance(struct pace *pace, const struct hyperparameters *hyper, size_t step,
                                struct gradient_facts gradient);

/* 0, CHECK_TRIALS or SEARCH_TRIALS. */
size_t pace_trials(const struct pace *pace);
/* The length of a trial, where the update as it stands is 1. */
double trial_length(size_t trial);

enum ruling_kind {
    RULING_STANDS,
    RULING_JUMPED,   /* it is cut short, and its length is still to be searched for */
    RULING_MEASURED, /* a search has found its length */
};

struct ruling {
    enum ruling_kind kind;
    double length; /* to give the update */
    double loss;   /* expected on the probe then */
};

/* On the results of pace_trials() trials. */
struct ruling pace_judge(const struct pace *pace, const struct trial_loss *results);
struct pace pace_revised(struct pace pace, struct ruling ruling);
