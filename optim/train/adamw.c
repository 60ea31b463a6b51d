#include "optim/train/adamw.h"

#include <math.h>

#define MEAN_DECAY 0.9
#define SQUARE_DECAY 0.999
#define EPSILON 1e-8F
#define CLIP_EPSILON 1e-6

double learning_rate(const struct hyperparameters *hyper, size_t step)
{
    if (step > hyper->steps) /* a variant that has ended stands still while the others go on */
        return 0;
    if (step <= hyper->warmup)
        return hyper->peak_lr * (double)step / (double)hyper->warmup;
    const double progress =
        (double)(step - hyper->warmup) / (double)(hyper->steps - hyper->warmup + 1);
    return hyper->peak_lr * 0.5 * (1 + cos(M_PI * progress));
}

struct adamw adamw_for_step(const struct hyperparameters *hyper, size_t step, double gradient_norm)
{
    const double lr = learning_rate(hyper, step);
    const double allowed = hyper->clip > 0 ? hyper->clip / (gradient_norm + CLIP_EPSILON) : 1;
    return (struct adamw){
        .gradient_scale = (float)fmin(1, allowed),
        .decay = (float)(lr * hyper->weight_decay),
        .step_size = (float)(lr / (1 - pow(MEAN_DECAY, (double)step))),
        .root_correction = (float)(1 / sqrt(1 - pow(SQUARE_DECAY, (double)step))),
    };
}

void adamw_update(struct adamw step, float *restrict values, float *restrict means,
                  float *restrict squares, const float *restrict gradients, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float gradient = gradients[i] * step.gradient_scale;
        means[i] = (float)MEAN_DECAY * means[i] + (float)(1 - MEAN_DECAY) * gradient;
        squares[i] =
            (float)SQUARE_DECAY * squares[i] + (float)(1 - SQUARE_DECAY) * gradient * gradient;
        const float direction = means[i] / (sqrtf(squares[i]) * step.root_correction + EPSILON);
        values[i] -= step.decay * values[i] + step.step_size * direction;
    }
}
