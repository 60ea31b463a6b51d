#include "optim/rules/hyperparameters.h"

#include <math.h>

#define CLIP_EPSILON 1e-6

size_t scheduled_steps(const struct hyperparameters *hyper, size_t step)
{
    size_t steps = hyper->steps;
    for (size_t i = hyper->earlier_steps.count; i-- > 0 && step <= hyper->extended_at.at[i];)
        steps = hyper->earlier_steps.at[i];
    return steps;
}

double learning_rate(const struct hyperparameters *hyper, size_t step)
{
    const size_t steps = scheduled_steps(hyper, step);
    if (step > steps) /* a variant that has ended stands still while the others go on */
        return 0;
    if (step <= hyper->warmup)
        return hyper->peak_lr * (double)step / (double)hyper->warmup;
    const double progress = (double)(step - hyper->warmup) / (double)(steps - hyper->warmup + 1);
    return hyper->peak_lr * 0.5 * (1 + cos(M_PI * progress));
}

struct update_step update_step_of(const struct hyperparameters *hyper, size_t step,
                                  double gradient_norm)
{
    const double allowed = hyper->clip > 0 ? hyper->clip / (gradient_norm + CLIP_EPSILON) : 1;
    return (struct update_step){.number = step,
                                .lr = learning_rate(hyper, step),
                                .weight_decay = hyper->weight_decay,
                                .gradient_scale = (float)fmin(1, allowed),
                                .b_scale = 1};
}
