#include "optim/rules/pace.h"

#include "proto/util/alloc.h"

#include <math.h>

/* Where the search begins: about right for small models at rank 16 and a scale of 2. */
static const double GUESSED_OUTPUT = 3e-3 * 2 * 4;
/* Chosen on SmolLM2, for runs of USUAL_STEPS. */
static const double A_LENGTH = 2.4, LAST_SHARE = 0.5, USUAL_STEPS = 7;
static const double FULL_ENOUGH = 0.75;
/* Chosen on Granite. Some excess is aimed at, since what is best at once is too timid for later.
   With faster growth, the size swings from step to step. */
static const double CORRECTION = 0.4, USEFUL_EXCESS = 0.15, MOST_GROWTH = 1.1;
enum { FIRST_CORRECTED_STEP = 3 }; /* the search has just sized the first update */
static const double SPACING = 2.5; /* between the lengths of a search */
enum { SEARCHED_LENGTHS = SEARCH_TRIALS - 1 };
/* A rise of the loss, as a share of it and in standard errors on top. */
static const double JUMP_SHARE = 0.05, JUMP_ERRORS = 3, HARMLESS_SHARE = 0.002, GAIN_ERRORS = 2;

struct pace pace_first(const struct hyperparameters *hyper, const struct adapter_spec *spec)
{
    const double guess = GUESSED_OUTPUT / (spec->scale * sqrt((double)spec->rank));
    return (struct pace){.b_size = hyper->has_lr ? hyper->peak_lr : guess, .a_length = A_LENGTH};
}

static double length_of_run(const struct hyperparameters *hyper, size_t step)
{
    return (double)size_max(step, scheduled_steps(hyper, step));
}

/* A longer run takes shorter steps, whose noise adds up to the same. */
static double share_in_run_of(double steps)
{
    return sqrt(fmin(1, USUAL_STEPS / steps));
}

/* It falls in a straight line. */
static double decay_at(const struct hyperparameters *hyper, size_t step)
{
    if (step > hyper->steps)
        return 0;
    if (step == 1)
        return 1;
    const double steps = length_of_run(hyper, step);
    return share_in_run_of(steps) * (1 - (1 - LAST_SHARE) * (double)(step - 1) / (steps - 1));
}

/* For B and its rate alike, as if the search had found that much more. */
static double correction_at(const struct hyperparameters *hyper, size_t step,
                            struct gradient_facts gradient, double weight)
{
    if (isnan(gradient.excess) || step < FIRST_CORRECTED_STEP || step > hyper->steps)
        return 1;
    const double trust = sqrt(weight) * share_in_run_of(length_of_run(hyper, step));
    const double wanted = exp(CORRECTION * (USEFUL_EXCESS - gradient.excess));
    return pow(fmin(wanted, gradient.has_seen_rows ? 1 : MOST_GROWTH), trust);
}

struct update_step pace_advance(struct pace *pace, const struct hyperparameters *hyper, size_t step,
                                struct gradient_facts gradient)
{
    struct update_step update = update_step_of(hyper, step, gradient.norm);
    /* The few rows that end an epoch give a noisy gradient, which must not get a whole step. */
    const double weight = fmin(1, gradient.batch_filling / FULL_ENOUGH),
                 share = sqrt(weight) * decay_at(hyper, step);
    update.gradient_scale *= (float)weight;
    update.b_scale = correction_at(hyper, step, gradient, weight);
    pace->b_size *= update.b_scale;
    update.lr = pace->lr = share * pace->b_size;
    update.a_length = share * pace->a_length;
    pace->revision = 0;
    pace->awaits = update.lr == 0                ? TRIAL_KIND_NONE
                   : step == 1 && !hyper->has_lr ? TRIAL_KIND_SEARCH
                                                 : TRIAL_KIND_CHECK;
    return update;
}

size_t pace_trials(const struct pace *pace)
{
    return pace->awaits == TRIAL_KIND_SEARCH  ? SEARCH_TRIALS
           : pace->awaits == TRIAL_KIND_CHECK ? CHECK_TRIALS
                                              : 0;
}

/* The trials of a search, from the shortest. */
static const size_t BY_LENGTH[SEARCH_TRIALS] = {TRIAL_UNDONE, 2, 3, 4, 5, TRIAL_WHOLE, 6, 7};

double trial_length(size_t trial)
{
    static const double LENGTHS[SEARCH_TRIALS] = {1, 0, 0.0256, 0.064, 0.16, 0.4, 2.5, 6.25};
    return LENGTHS[trial];
}

static bool stays_within(const struct trial_loss *results, size_t trial, double share,
                         double errors)
{
    return results[trial].loss <=
           results[TRIAL_UNDONE].loss * (1 + share) + errors * results[trial].error;
}

/* The bottom of the parabola through the trial at `place` and its neighbours, of which it is the
   lowest. */
static struct ruling between_neighbours(const struct trial_loss *results, size_t place)
{
    const double x = trial_length(BY_LENGTH[place]), y = results[BY_LENGTH[place]].loss;
    if (place == SEARCHED_LENGTHS || !isfinite(results[BY_LENGTH[place + 1]].loss))
        return (struct ruling){RULING_MEASURED, x, y};
    const double left = trial_length(BY_LENGTH[place - 1]) - x,
                 right = trial_length(BY_LENGTH[place + 1]) - x;
    const double falling = (results[BY_LENGTH[place - 1]].loss - y) / left,
                 rising = (results[BY_LENGTH[place + 1]].loss - y) / right;
    const double bend = (rising - falling) / (right - left), slope = rising - bend * right;
    const double shift = -slope / (2 * bend);
    return (struct ruling){RULING_MEASURED, x + shift, y + slope * shift / 2};
}

/* So that the next search reaches up to just below `too_long`. */
static struct ruling search_below(const struct trial_loss *results, double too_long)
{
    return (struct ruling){RULING_JUMPED,
                           too_long / SPACING / trial_length(BY_LENGTH[SEARCHED_LENGTHS]),
                           results[TRIAL_UNDONE].loss};
}

/* Without a clear gain, the lowest loss would be luck: the longest harmless length is taken. */
static struct ruling judge_search(const struct trial_loss *results)
{
    size_t best = 0, harmless = 0;
    for (size_t place = 1; place <= SEARCHED_LENGTHS; place++) {
        const size_t trial = BY_LENGTH[place];
        if (!stays_within(results, trial, JUMP_SHARE, JUMP_ERRORS))
            break;
        best = results[trial].loss < results[BY_LENGTH[best]].loss ? place : best;
        harmless += harmless == place - 1 && stays_within(results, trial, HARMLESS_SHARE, 1);
    }
    if (best && stays_within(results, BY_LENGTH[best], 0, -GAIN_ERRORS))
        return between_neighbours(results, best);
    if (!harmless)
        return search_below(results, trial_length(BY_LENGTH[1]));
    return (struct ruling){RULING_MEASURED, trial_length(BY_LENGTH[harmless]),
                           results[BY_LENGTH[harmless]].loss};
}

struct ruling pace_judge(const struct pace *pace, const struct trial_loss *results)
{
    if (pace->awaits == TRIAL_KIND_SEARCH)
        return judge_search(results);
    return stays_within(results, TRIAL_WHOLE, JUMP_SHARE, JUMP_ERRORS)
               ? (struct ruling){RULING_STANDS, 1, results[TRIAL_WHOLE].loss}
               : search_below(results, 1);
}

struct pace pace_revised(struct pace pace, struct ruling ruling)
{
    pace.revision++;
    pace.lr *= ruling.length;
    pace.b_size *= ruling.length;
    if (pace.moved_a)
        pace.a_length *= ruling.length;
    if (ruling.kind != RULING_STANDS)
        pace.awaits = ruling.kind == RULING_JUMPED ? TRIAL_KIND_SEARCH : TRIAL_KIND_NONE;
    return pace;
}
