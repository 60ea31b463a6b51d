#!/usr/bin/env bash
# Adapters through whole jobs: exports keep the loss, and variants equal separate runs.
source "$(dirname "$0")/../harness.sh"

# Whole runs are too slow under the sanitizers, so only the exports get them.
use_optimised_build
export_adapter() { "$BUILD/sanitized/bin/lazylora" export "$@"; }

# train_on CASE RUN FLAG...
train_on() {
    local model=(--model "$CASES/$1/model")
    [[ " $* " == *" --model "* ]] && model=()
    lazylora train "${model[@]}" --data "$CASES/$1/data.jsonl" --run "$2" --precision fp32 \
        --batch-tokens 4096 --threads 1 "${@:3}" >&2
}

# loss CASE FLAG...: before any update.
loss() {
    rm -rf measured
    train_on "$1" measured --steps 1 "${@:2}"
    jq .loss measured/metrics.jsonl
}

holds() { jq -en "$1" >/dev/null || fail "it does not hold that $1"; }

# The merged model must have the adapter's loss to within bf16's 2^-8, and be ten times nearer to
# that than to the base model's.
check_merge() {
    local case=$1 adapter=$2 base adapted merged
    export_adapter --adapter "$adapter" --model "$CASES/$case/model" --format merged --out merged
    base=$(jq .base_loss "$CASES/$case/case.json")
    adapted=$(loss "$case" --adapter "$adapter")
    merged=$(loss "$case" --model merged)
    echo "base $base, adapted $adapted, merged $merged"
    holds "($merged - $adapted | fabs) < $adapted / 256"
    holds "($merged - $adapted | fabs) < ($base - $adapted | fabs) / 10"
}

test_a_merged_model_has_the_adapters_loss_and_links_what_is_unchanged() {
    sha256sum "$CASES"/small/model/* >sums
    train_on small run --targets portable,gate --layers 2-3 --rank 4 --lr 0.02 --steps 3
    check_merge small run
    same "$(find merged -name '*.safetensors' -type f | wc -l)" 2
    same "$(find merged -name '*.safetensors' -type l | wc -l)" 6
    sha256sum --quiet -c sums
}

test_experts_in_bf16_merge_by_group() {
    train_on kimi_linear run --targets w1,w2,w3 --expert-groups 2 --rank 4 --lr 0.02 --steps 3
    check_merge kimi_linear run
}

test_an_exported_adapter_comes_back_with_the_same_loss() {
    export_adapter --adapter "$CASES/groups/adapter" --model "$CASES/groups/model" --format peft \
        --out exported
    holds "($(loss groups --adapter exported) / $(jq '.steps[0].loss' "$CASES/groups/case.json") - 1 | fabs) < 1e-5"
}

test_variants_learn_as_they_would_alone() {
    train_on small both --steps 2 --variant a:adapter="$CASES/small/adapter" \
        --variant b:lr=0.01,rank=2,targets=o_proj,w2,expert-groups=2
    train_on small a --steps 2 --adapter "$CASES/small/adapter"
    train_on small b --steps 2 --lr 0.01 --rank 2 --targets o_proj,w2 --expert-groups 2
    local name together alone
    for name in a b; do
        together=$(loss small --adapter "both/variants/$name")
        alone=$(loss small --adapter "$name")
        holds "($together / $alone - 1 | fabs) < 1e-5"
    done
}

test_bad_targets_and_adapters_are_refused_before_a_run_exists() {
    refused 2 'did you mean o_proj' train_on small run --targets o_porj
    refused 2 'rank contradicts' train_on small run --adapter "$CASES/small/adapter" --rank 16
    refused 2 'would not be applied' train_on small run --adapter "$CASES/kimi_linear/adapter"
    [[ ! -e run/run.json ]]
}

test_a_merged_model_of_large_shards_refuses_the_trunk_of_its_base() {
    use_optimised_build
    lazylora synth --out base --layers 2 --experts 768
    echo 'It was a dark night.' >text.txt
    lazylora train --model base --data text.txt --run run --steps 2 --lr 0.03 --targets o_proj --layers 1-1
    lazylora export --model base --adapter run --format merged --out merged
    lazylora trunk --model base --out trunk
    refused 2 'trunk from another model' lazylora eval --model merged --trunk trunk --data text.txt
}

run_tests
