#!/usr/bin/env bash
# A routing study of groups, on traces that are really recorded. tests/peers/ checks the figures.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$ROOT/tests/jobs.sh"

trace() { (use_optimised_build && lazylora trace --model "$DEMO/model" --threads 1 "$@"); }

data_of_page() { sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' "$1"; }

test_other_tokens_lie_outside_the_halves_and_more_of_the_same_inside() {
    jq -c '{text: .output}' "$DEMO/heldout.jsonl" >rows
    sed -n 1~2p rows >odd.jsonl
    sed -n 2~2p rows >even.jsonl
    jq -nc 'range(20) as $row | {text: [range(12) | . * 7919 * ($row + 1) % 1000 | tostring] | join("+")}' >sums.jsonl
    trace --data odd.jsonl even.jsonl sums.jsonl --out traces
    lazylora analyze traces --table divergence --json >pairs
    same "$(jq -r 'select(.a != .b) | "\(.a) \(.b) \(.verdict)"' pairs | xargs)" \
        'even odd inside even sums outside odd sums outside'
    holds pairs 'map(select(.a != .b)) | all(.low <= .divergence and .divergence < .high)'
    lazylora analyze traces | grep -E '^even +sums +0\.[0-9]{4} \(.*\) +outside$'
    same "$(lazylora analyze traces/odd --json | jq -c '[.groups[].rows, (.rows | length), .traces]')" '[25,3,null]'
    lazylora analyze traces --all | grep '^- jac_t: '
}

test_the_summary_fits_a_screen_and_tables_grow_with_the_groups() {
    jq -nc 'range(40) | {text: "Row \(.) of the \u001b[31m log.", kind: "\u001b]0;\(. % 20)"}' >rows.jsonl
    trace --data rows.jsonl --each-row --out rows
    trace --data rows.jsonl --group-by kind --out kinds
    for traces in rows kinds; do
        lazylora analyze $traces >summary
        (($(wc -l <summary) <= 32 && $(LC_ALL=C.UTF-8 wc -L <summary) <= 100)) || fail "$(cat summary)"
        same "$(grep -c $'\e' summary)" 0
    done
    same "$(lazylora analyze rows --table divergence --json | wc -l)" 40
    same "$(lazylora analyze kinds --table divergence --json | wc -l)" 210
    data_of_page "$(lazylora report rows)" >data.json
    holds data.json '.[0].study | .whole_sizes.traces == 40 and (.groups | length) == 40 and (.passages | length) == 6'
}

test_prompts_and_answers_are_told_apart() {
    echo '{"input_ids": [5, 6, 7, 8, 9, 10], "labels": [-100, -100, 7, -100, 9, 10]}' >chat.jsonl
    echo 'The lamp was lit.' >plain.txt
    trace --data chat.jsonl plain.txt --out traces
    same "$(lazylora analyze traces --part each --json | jq -r '.groups[].group' | xargs)" 'chat:prompt chat:answer plain'
    lazylora analyze traces/chat --table tokens --layer 2 --json >whole
    for part in prompt:false answer:true; do
        same "$(lazylora analyze traces/chat --table tokens --layer 2 --json --part ${part%:*} | jq -c 'del(.group)')" \
            "$(jq -c "select(.trained == ${part#*:}) | del(.group)" whole)"
    done
    holds whole 'map(select(.loss).position) | unique == [2, 4, 5]'
    # Only the answer's last two tokens are neighbours.
    lazylora analyze traces/chat --part answer --json >answer.json
    holds whole '[(4, 5) as $at | map(select(.position == $at).expert)] | (add | unique | length) as $either
        | ((8 - $either) / $either - $study[0].rows["2"].jac_t | fabs) < 1e-3' --slurpfile study answer.json
    refused 2 'does not say which tokens are answers' lazylora analyze "$ROOT/tests/samples/trace-v1" --part answer
    echo '{"prompt": "Why?"}' >asked.jsonl
    refused 2 'has no answer' lazylora analyze "$(trace --data asked.jsonl --out asked)" --part answer
}

test_the_base_is_before_whichever_comes_first() {
    use_optimised_build
    use_case small
    lazylora trace "${inputs[@]}" --adapter "$golden/adapter" --out adapted
    lazylora trace "${inputs[@]}" --out base
    same "$(lazylora analyze adapted base --table shift --json | jq -c '[.a, .b]' | uniq)" '["base","adapted"]'
}

test_a_published_corpus_keeps_its_figures_and_loses_its_text() {
    printf '%s\n' '{"text": "The lighthouse keeper."}' '{"text": "The keeper slept."}' >rows.jsonl
    trace --data rows.jsonl --out own
    grep -q '"The"' own/trace.json
    grep -q '"The"' "$(lazylora report own)"
    lazylora publish own --out public/own
    lazylora publish own --out whole/own --keep-text
    same "$(grep -rl '"The"' public "$(lazylora report public)" || true)" ''
    for table in layers divergence massive; do
        same "$(lazylora analyze public --table $table --massive 1.05 --json | jq -c 'del(.id)')" \
            "$(lazylora analyze own --table $table --massive 1.05 --json | jq -c 'del(.id)')"
    done
    same "$(lazylora analyze whole --table tokens)" "$(lazylora analyze own --table tokens)"
    holds <(lazylora analyze public --table tokens --json) 'all(.text == null and .id == null) and any(.loss > 0)'
    refused 2 'has no token ids' lazylora analyze public --table expert_tokens
    printf x | dd of=public/own/tokens.safetensors bs=1 seek=500 conv=notrunc status=none
    refused 2 'tokens.safetensors does not match' lazylora analyze public
    head -n 1 rows.jsonl >one.jsonl
    cp "$(trace --data one.jsonl --out one)/tokens.safetensors" own
    refused 2 'take both files from one recording' lazylora analyze own
}

test_experts_are_taken_out_of_routing_in_one_sweep() {
    use_case granitemoe
    local evaluate=(lazylora eval "${inputs[@]}" --adapter "$golden/adapter" --precision fp32 --json)
    "${evaluate[@]}" >whole
    lazylora trace "${inputs[@]}" --adapter "$golden/adapter" --precision fp32 --out traces
    { printf '\xef\xbb\xbf# mine\n\n' && lazylora analyze traces --keep 75,25; } | sed 's/$/\r/' >sets
    "${evaluate[@]}" --without-experts sets --without-experts 0-1:3+2:0 >pruned
    holds pruned 'length == 1 and (.[0] | .sweeps == 1 and .adapter == $whole[0].adapter and .adapter.loss as $loss
        | .without_experts | map(.name) == ["busiest-9-of-12", "busiest-3-of-12", "0-1:3+2:0"]
        and map(.experts_kept * 36 | round) == [27, 9, 33]
        and all(.loss != $loss and (.loss - $loss - .difference.loss | fabs) < 1e-9))' --slurpfile whole whole
    "${evaluate[@]}" --without-experts 0-1:3+2:0 --no-sharing --chunk-tokens 7 >alone
    same "$(jq '.without_experts[0].loss' alone)" "$(jq '.without_experts[2].loss' pruned)"
    use_optimised_build
    script -qec "lazylora eval ${inputs[*]@Q} --without-experts sets" /dev/null | grep -E '^ +25.00% .* to .* busiest-3-of-12'
}

test_an_expert_that_no_token_chose_is_worth_nothing() {
    use_optimised_build
    echo 'The lamp was lit.' >text.txt
    local idle
    idle=$(lazylora analyze "$(trace --data text.txt --out traces)" --json |
        jq -r '.load | map("\(.layer):\(.dead_experts | map(tostring) | join(","))") | join("+")')
    lazylora eval --model "$DEMO/model" --data text.txt --without-experts "idle=$idle" --json >measured
    holds measured '.[0] | .without_experts[0].loss == .base.loss and .without_experts[0].experts_kept < 0.7'
}

test_a_router_whose_best_groups_run_short_takes_from_all() {
    use_case deepseek_v3
    cp -r "$golden/model" ungrouped
    jq '.topk_group = .n_group' "$golden/model/config.json" >ungrouped/config.json
    local flags=(--data "$golden/data.jsonl" --without-experts '1-2:1,3,5,7' --json)
    lazylora eval --model "$golden/model" "${flags[@]}" >measured
    lazylora eval --model ungrouped "${flags[@]}" >>measured
    holds measured '.[0].base.loss != .[1].base.loss and .[0].without_experts[0].loss == .[1].without_experts[0].loss'
}

test_a_set_that_cannot_be_measured_is_refused() {
    use_optimised_build
    local evaluate=(lazylora eval --model "$DEMO/model" --data "$DEMO/heldout.jsonl" --without-experts)
    refused 2 "'sets.txt' is not LAYERS:EXPERTS" "${evaluate[@]}" sets.txt
    printf '1:2\r\n1:2+3\r\n' >sets.txt
    refused 2 "sets.txt, line 2: '3' is not" "${evaluate[@]}" sets.txt
    seq -f 1:%g 17 >sets.txt
    refused 2 'line 17: there are over 16 sets' "${evaluate[@]}" sets.txt
    refused 2 'layers are 0 to 3' "${evaluate[@]}" 4:0
    refused 2 'experts are 0 to 31' "${evaluate[@]}" 1:32
    refused 2 'a layer that has no experts' "${evaluate[@]}" 0:1
    refused 2 'leaves layer 2 with 3 experts, and a token takes 4' "${evaluate[@]}" 2:0-27+1-3:28
}

# The demo's model and texts stand in for Granite and Wikipedia.
test_the_manuals_study_runs_as_written() {
    use_optimised_build
    jq -r .output "$DEMO/heldout.jsonl" | tee wiki-en.txt | tr '[:lower:]' '[:upper:]' >wiki-tr.txt
    seq 1000 7 2000 >wiki-zh.txt
    sed -n '/^```sh/,/^```$/p' "$ROOT/docs/study.md" | sed '/^```/d; /^model=/d' >study.sh
    model=$DEMO/model bash -eo pipefail study.sh
    same "$(data_of_page report.html | jq -c '[.study.losses[].points | length]')" '[4,4,4]'
}

test_flags_that_cannot_be_honoured_are_refused() {
    local analyze=(lazylora analyze "$ROOT/tests/samples/trace-v1")
    refused 2 'goes with --table tokens' "${analyze[@]}" --layer 1
    refused 2 'no trace has experts at --layer 400' "${analyze[@]}" --table tokens --layer 400
    refused 2 'percentages between' "${analyze[@]}" --keep 50,
    refused 2 'a token takes' "${analyze[@]}" --keep 0.5
    refused 2 'prints no table' "${analyze[@]}" --keep 50 --json
    echo '{"file": "a.txt", "base": {"loss": 1}}' >losses
    refused 2 'losses, line 1: this is not' lazylora report "${analyze[2]}" --losses losses
}

run_tests
