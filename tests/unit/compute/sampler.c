#include "compute/jobs/sampler.h"

#include <criterion/criterion.h>
#include <math.h>

TestSuite(sampler, .timeout = 30);

enum { TOKENS = 4, DRAWS = 20000 };

static void expect_shares(struct sampler sampler, const double wanted[TOKENS])
{
    const float logits[TOKENS] = {logf(0.1F), logf(0.4F), logf(0.2F), logf(0.3F)};
    double shares[TOKENS] = {0};
    for (int draw = 0; draw < DRAWS; draw++)
        shares[sampler_pick(&sampler, logits, TOKENS)] += 1.0 / DRAWS;
    for (int id = 0; id < TOKENS; id++)
        cr_expect_float_eq(shares[id], wanted[id], wanted[id] > 0 ? 0.015 : 0, "token %d", id);
}

Test(sampler, follows_the_softmax_at_any_temperature)
{
    expect_shares((struct sampler){1, 1, 1}, (double[]){0.1, 0.4, 0.2, 0.3});
    expect_shares((struct sampler){0.5, 1, 2}, (double[]){1 / 30., 16 / 30., 4 / 30., 9 / 30.});
    expect_shares((struct sampler){1e-30, 1, 3}, (double[]){0, 1, 0, 0});
}

Test(sampler, top_p_keeps_the_fewest_tokens_that_reach_it)
{
    expect_shares((struct sampler){1, 0.6, 4}, (double[]){0, 4 / 7., 0, 3 / 7.});
    expect_shares((struct sampler){1, 0, 5}, (double[]){0, 1, 0, 0});
}

Test(sampler, greedy_takes_the_first_of_equals)
{
    cr_assert_eq(sampler_pick(&(struct sampler){0, 1, 0}, (float[]){1, 3, 3}, 3), 1);
}
