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

test_recipes_are_held_against_the_originals_loss() {
    use_optimised_build
    lazylora synth --out priced --preset k3 --attention KM --vocab 300 --hollow
    local bench=(lazylora bench --to-loss --model "$DEMO/model" --data "$DEMO/train.jsonl" --price-as priced
        --cache kept --recipe 'steps=2,batch-tokens=1024,lr=1e-5')
    "${bench[@]}" --curves --json >scores
    # A short run has fewer steps among which to share the reading of what stays in memory.
    # shellcheck disable=SC2016  # jq's variables
    holds scores '. as [$original, $default, $weak] | map(.updates_of_reading) == [100, $default.updates + 1, 2]
        and $original.reached and $original.share_of_fall == 1 and $original.loss == $losses[-1].loss
        and ($default.tokens / $original.tokens | . > 0.7 and . < 1.01) and $default.optimizer == "orthogonal"
        and ($weak.reached | not) and $weak.share_of_fall < 0.1
        and ($weak.projected_hours / $original.projected_hours * 50 | . > 1 and . < 1.1)
        and ($default.curve | length == $default.updates + 1 and last.projected_hours == $default.projected_hours)' \
        --slurpfile losses kept/original/eval.jsonl
    "${bench[@]}" >table 2>said
    same "$(grep -c 'nothing to do' said)" 3
    grep -E '^  original +100 +100 .* 100 % .* reached' table
}

# rates_tried BEST: by the search, if the loss grew with the distance from that rate.
rates_tried() (
    # shellcheck source=../../pipelines/lib/to_loss.sh
    source "$ROOT/pipelines/lib/to_loss.sh"
    folder=$(mktemp -dp .) best=$1
    # shellcheck disable=SC2317  # tune_adamw calls it
    try() { jq -nc --arg recipe "$1" "{\$recipe, loss: (${2#--lr=} / $best | log | fabs)}" >>"$folder/scores.jsonl"; }
    tune_adamw
    jq -r '.recipe[6:]' "$folder/scores.jsonl" | xargs
)

test_adamw_is_tuned_towards_its_best_rate() {
    same "$(rates_tried 1e-4)" '7e-4 1.2e-3 4e-4 2.5e-4 1.5e-4'
    same "$(rates_tried 7e-4)" '7e-4 1.2e-3 4e-4 2e-3 2.5e-4'
    same "$(rates_tried 3e-3)" '7e-4 1.2e-3 2e-3 3.3e-3 5.5e-3'
}

test_a_mistake_is_refused_before_any_training() {
    refused 2 'needs a --model and --data' lazylora bench --to-loss
    refused 2 'curves belongs to --to-loss' lazylora bench --curves
    refused 2 'stpes' lazylora bench --to-loss --model "$DEMO/model" --data "$DEMO/train.jsonl" \
        --price-as "$DEMO/model" --cache kept --recipe stpes=2
    [[ ! -e kept/original ]]
}

test_an_unknown_part_is_refused() {
    refused 2 '--part' lazylora bench --part everything
}

run_tests
