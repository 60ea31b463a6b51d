#include "proto/util/progress.h"

#include <criterion/criterion.h>

TestSuite(progress, .timeout = 60);

Test(progress, work_before_the_first_gain_is_not_the_pace)
{
    struct progress progress = progress_start("train");
    cr_expect_lt(progress_seconds_left(&progress, 0, 10), 0);
    cr_expect_lt(progress_seconds_left(&progress, 0, 5000), 0);
    cr_expect_float_eq(progress_seconds_left(&progress, 0.25, 5010), 30, 1e-9);
}

Test(progress, a_resumed_job_counts_only_what_it_has_gained)
{
    struct progress progress = progress_start("train");
    cr_expect_lt(progress_seconds_left(&progress, 0.5, 100), 0);
    cr_expect_float_eq(progress_seconds_left(&progress, 0.75, 120), 20, 1e-9);
}
