#!/usr/bin/env bash
# The benchmark's arithmetic and refusals. Its speeds are never judged here.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"
# shellcheck source=../jobs.sh
source "$ROOT/tests/jobs.sh"

test_products_count_their_work_and_their_share() {
    use_optimised_build
    lazylora bench --part products --precision fp32 --json >products.json
    # shellcheck disable=SC2016  # jq's variables
    holds products.json '.[0] | def near($x): (. / $x - 1 | fabs) < 1e-3;
        def work($name; $rows): .cases[] | select(.name == $name and .rows == $rows) | .gflops * .seconds * 1e9;
        .peak_gflops as $peak
        | (work("dense"; 1024) | near(2 * 1024 * 12288 * 7168))
        and (work("expert, transposed"; 18) | near(2 * 18 * 3072 * 3584))
        and (.cases | all(.share_of_peak * $peak / .gflops | near(1)))'
}

test_an_unknown_part_is_refused() {
    refused 2 '--part' lazylora bench --part everything
}

run_tests
