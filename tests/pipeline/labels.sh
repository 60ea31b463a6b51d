#!/usr/bin/env bash
# What is trained, seen from the far end: real datasets, and the weight of each label.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../jobs.sh"
use_optimised_build

test_every_real_dataset_trains_on_the_demo_model() {
    need_shared_data
    local file flags
    for file in "$SHARED_DATA"/datasets/*; do
        flags=()
        [[ $file != *.csv ]] || flags=(--columns "prompt=dialogue,completion=section_text")
        # In the demo's small vocabulary, these rows' tool declarations alone pass the default length.
        [[ $file != */messages-tools* ]] || flags=(--max-length 12000)
        lazylora train --model "$DEMO/model" --data "$file" "${flags[@]}" --steps 1 --run run
        holds run/metrics.jsonl 'length == 1 and .[0].label_tokens > 0 and .[0].grad_norm > 0'
        rm -r run
    done
}

test_rows_with_1_and_100_labels_are_weighted_by_token() {
    jq -nc '{input_ids: [5, 6]}' >short.jsonl
    jq -nc '{input_ids: [range(101) | . * 7 + 1]}' >long.jsonl
    cat short.jsonl long.jsonl >both.jsonl
    for rows in short long both; do
        lazylora train --model "$DEMO/model" --data $rows.jsonl --precision fp32 --steps 1 \
            --batch-tokens 128 --run $rows
    done
    cat {short,long,both}/metrics.jsonl >all.jsonl
    # shellcheck disable=SC2016  # jq's variables
    holds all.jsonl 'map(.label_tokens) == [1, 100, 101] and (map(.loss) as [$short, $long, $both]
        | ($short - $long | fabs) > 0.1 and ($both - ($short + 100 * $long) / 101 | fabs) < 1e-5)'
}

run_tests
