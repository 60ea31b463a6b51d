#!/usr/bin/env bash
# --precision int8 through the five stages.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../jobs.sh"

train_in_integers() {
    lazylora train "${inputs[@]}" --adapter "$golden/adapter" --precision int8 --steps 3 "$@"
}

test_the_forward_is_exact_and_the_gradient_close() {
    use_optimised_build
    for name in small kimi_linear odd llama granitemoe; do
        use_case "$name"
        for isa in portable auto; do
            dump_case --out "$name.$isa" --precision int8 --activations fp32 --isa "$isa"
            match --case "$golden" --bf16 "$name.$isa"
        done
        refused 1 '^grad.* is off by' match --case "$golden" "$name.portable"
        same "$(grep -c '^[^gl].* is off by\|^loss' refused.err)" 0
    done
}

test_threads_and_a_stop_change_no_bit_under_the_sanitizers() {
    use_case granitemoe
    train_in_integers --run whole --threads 1
    train_in_integers --run killed --threads 3 --reader 'lazylora-mock-reader --delay 0.02' --read-depth 1 &
    eventually grep -qs backward killed/logs/timeline.jsonl
    pkill -KILL -f "lazylora-compute $PWD/killed"
    wait $! && fail "the run ended before the kill"
    lazylora resume killed --reader lazylora-reader
    same_adapter whole killed
    holds killed/run.json '.[0].layout.precision == "int8"'
}

test_gradcheck_gives_the_cosine_of_each_layer() {
    use_optimised_build
    use_case small
    local check=(lazylora gradcheck "${inputs[@]}" --precision int8 --scratch temporary --out table)
    mkdir temporary
    "${check[@]}" # each replaces the table before it
    "${check[@]}" --json
    "${check[@]}" --json >found
    cmp table found
    rm table && mkfifo table
    cat table >piped &
    "${check[@]}" --json
    wait $! && cmp piped found
    rmdir temporary
    holds found '(.[:-1] | map(.layer)) == [range(6)] and all(.cosine | . > 0.98 and . < 1)
        and (.[-1] | .passed and (.loss_int8 / .loss_fp32 - 1 | fabs) < 3e-3)'
}

test_massive_activations_keep_the_cosine() {
    use_optimised_build
    for name in llama granitemoe; do
        use_case "$name"
        cp -r --no-preserve=mode "$golden/model" "$name"
        python3 "$ROOT/tests/tools/outlying.py" "$name/model.safetensors"
        lazylora gradcheck --model "$name" --data "$golden/data.jsonl" --precision int8 --json >found
        holds found 'all(.cosine > 0.98) and last.passed'
    done
}

test_only_training_of_a_wide_model_takes_integers_unasked() {
    use_optimised_build
    grep -qw avx2 /proc/cpuinfo || skip "this processor has no AVX2"
    use_case small
    lazylora train "${inputs[@]}" --steps 1 --isa avx2 --run narrow
    holds narrow/run.json '.[0].layout.precision == "fp32"'
    lazylora synth --out wide --preset k3 --layers 1 --dense-layers 0 --experts 1 --vocab 512 --hollow
    lazylora plan --model wide --data "$golden/data.jsonl" --isa avx2 | grep -F '(int8)'
    refused 2 'int8 is for training' lazylora eval "${inputs[@]}" --precision int8
    refused 2 'no integer products' train_in_integers --run none --device gpu
}

run_tests
