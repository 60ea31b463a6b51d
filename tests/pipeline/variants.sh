#!/usr/bin/env bash
# Several adapters in the same sweeps.
# shellcheck disable=SC2016  # jq's variables
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../faults.sh"
source "$(dirname "$0")/../jobs.sh"

use_case groups

train() { lazylora train "${inputs[@]}" --precision fp32 "$@"; }

# equals_own_run NAME FLAG...: the variant of ./run is within the case's tolerances of a run alone.
equals_own_run() {
    local name=$1
    train --run "$@"
    overriding train --run "$name-start" "${@:2}" --lr 0 --no-cache
    mkdir "case-$name"
    ln -s "$golden/case.json" "case-$name"
    ln -s "$PWD/$name-start/adapter" "case-$name/adapter"
    ln -s "$PWD/$name/adapter" "case-$name/trained"
    match --case "case-$name" "run/variants/$name/adapter"
    holds "run/variants/$name/metrics.jsonl" '$case[0].tolerances as $limits
        | def near($key; $limit): (.[0][$key] / .[1][$key] - 1 | fabs) <= $limit;
        length == ($own | length) and ([., $own] | transpose | all(near("lr"; 0) and near("tokens"; 0)
            and near("loss"; $limits.step_loss) and near("grad_norm"; $limits.grad_norm)))' \
        --slurpfile own "$name/metrics.jsonl" --slurpfile case "$golden/case.json"
    holds run/eval.jsonl 'map(select(.name == $name)) | [first, last] | [., $own] | transpose
        | all(.[0].loss / .[1].loss - 1 | fabs <= 1e-5)' \
        --arg name "$name" --slurpfile own "$name/eval.jsonl"
}

test_each_of_four_equals_its_own_run() {
    use_optimised_build
    local common=(--steps 3 --batch-tokens 150 --max-length 150 --eval-data "$golden/data.jsonl" --allow-overlap)
    train --run run "${common[@]}" --variant plain --variant "given:adapter=$golden/adapter,clip=0.5" \
        --variant fast:lr=2e-3,rank=4,seed=7,warmup=2,weight-decay=0.1 \
        --variant top:layers=5-6,expert-groups=10,alpha=8,targets=o_proj,w2
    equals_own_run plain "${common[@]}"
    equals_own_run given "${common[@]}" --adapter "$golden/adapter" --clip 0.5
    equals_own_run fast "${common[@]}" --lr 2e-3 --rank 4 --seed 7 --warmup 2 --weight-decay 0.1
    equals_own_run top "${common[@]}" --layers 5-6 --expert-groups 10 --alpha 8 --targets o_proj,w2

    lazylora status run --json >status.json
    holds status.json '.[0].variants | map(.name) == ["plain", "given", "fast", "top"]
        and all(.steps == 3 and .held_out_after < .held_out_before)'
    lazylora report run
    grep -q '"name": *"fast"' run/report.html
    for name in plain given fast top; do [[ -s run/variants/$name/best/adapter_model.safetensors ]]; done
}

test_each_makes_its_own_epochs_of_its_own_data() {
    use_optimised_build
    sed -n 2p "$golden/data.jsonl" >few.jsonl
    local common=(--epochs 2 --batch-tokens 100 --max-length 100 --layers 4-6 --weight-decay 0.1 --eval-data few.jsonl --allow-overlap)
    local variants=(--variant few:data=few.jsonl --variant all)
    lazylora plan "${inputs[@]}" "${common[@]}" "${variants[@]}" --json >plan.json
    train --run run "${common[@]}" "${variants[@]}"
    equals_own_run all "${common[@]}"
    inputs=(--model "$golden/model" --data few.jsonl)
    equals_own_run few "${common[@]}"
    local steps
    steps=$(wc -l <all/metrics.jsonl)
    holds plan.json '.[0] | .steps == $steps and $steps > 2 and (.adapters | map(.steps)) == [2, $steps]' \
        --argjson steps "$steps"
    lazylora status run --json >status.json
    holds status.json '.[0] | .state == "finished" and .steps_done == $steps' --argjson steps "$steps"
}

test_data_that_no_variant_takes_does_not_shape_the_plan() {
    use_optimised_build
    sed -n 2p "$golden/data.jsonl" >few.jsonl
    lazylora plan "${inputs[@]}" --variant a:data=few.jsonl --variant b:data=few.jsonl --json >plan.json
    holds plan.json '.[0] | .batch_tokens == 64 and .sweep_tokens == 128 and .steps == 1'
}

test_data_is_needed_only_by_a_variant_without_its_own() {
    use_optimised_build
    local plan=(lazylora plan --model "$golden/model")
    "${plan[@]}" --variant "a:data=$golden/data.jsonl" --json >plan.json
    holds plan.json '.[0].steps >= 1'
    refused 2 'variant b has no data' "${plan[@]}" --variant "a:data=$golden/data.jsonl" --variant b
    refused 2 '--data FILE is required' "${plan[@]}"
}

test_a_lone_variant_keeps_everything_in_its_folder() {
    use_optimised_build
    train --run run --steps 1 --variant only:rank=2 --json >result.json
    same "$(jq -r .adapter result.json)" "$PWD/run/variants/only/adapter"
    [[ -s run/variants/only/adapter/adapter_model.safetensors && -s run/variants/only/metrics.jsonl ]]
    same "$(lazylora eval "${inputs[@]}" --run run | jq -r .adapter_path)" "$PWD/run/variants/only/adapter"
    refused 2 'name one, as .*variants/NAME' lazylora eval "${inputs[@]}" --adapter run
}

test_resume_finds_a_variants_files_from_any_folder() {
    use_optimised_build
    mkdir start elsewhere
    cp "$golden"/adapter/* start
    sed -n 2p "$golden/data.jsonl" >rows.jsonl
    sed -n 1p "$golden/data.jsonl" >elsewhere/rows.jsonl
    train --run run --steps 1 --variant a:adapter=start,data=rows.jsonl
    rm run/finished
    (cd elsewhere && lazylora resume ../run)
    [[ -e run/finished ]]
}

variants_outcome() (
    cd "$1" || exit
    cksum variants/*/{adapter,best}/*.safetensors
    jq -c '[.step, .loss, .grad_norm, .lr, .tokens]' variants/*/metrics.jsonl eval.jsonl
)

test_kills_change_nothing_for_variants_groups_and_kimi_linear() {
    private_sockets
    use_case kimi_linear
    echo '{"input_ids": [5, 9, 2, 44, 7]}' >few.jsonl
    local command=(lazylora train "${inputs[@]}" --batch-tokens 70 --max-length 70 --eval-data few.jsonl --allow-overlap
        --variant 'few:data=few.jsonl,rank=2' --variant 'grouped:expert-groups=12,layers=2-4')
    use_optimised_build
    "${command[@]}" --run calm
    for layers in 3 9 19; do # in a forward, in a backward, and after the first variant has ended
        kill_after "$layers" timeline "${command[@]}" --run run --reader 'lazylora-mock-reader --delay 0.002'
    done
    lazylora resume run
    same "$(variants_outcome run)" "$(variants_outcome calm)"
}

run_tests
