#!/usr/bin/env bash
# What train and plan do with their flags, and what a run's folder holds.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../checkpoints.sh"
source "$(dirname "$0")/../jobs.sh"

# Its rows have 33, 2, 5 and 17 tokens, and 32, 1, 0 and 11 labels.
use_case odd

train() { lazylora train "${inputs[@]}" --threads 1 --run "$@"; }
plan() { lazylora plan "${inputs[@]}" --threads 1 "$@"; }

test_the_run_folder_and_its_metrics() {
    train run --steps 5 --keep 2 --lr 0.01
    same "$(cd run && echo adapter/*)" 'adapter/adapter_config.json adapter/adapter_model.safetensors'
    [[ -d run/logs && ! -e run/scratch && ! -e run/draft && ! -e run/sockets ]]
    same "$(find run/checkpoints -name adapter_model.safetensors | wc -l)" 2
    holds run/adapter/adapter_config.json '.[0] | .r == 16 and .lora_alpha == 32'
    holds run/run.json '.[0] | .format == 1 and .version and .model.fingerprint
        and .datasets[0].fingerprint and (.settings | .lr == 0.01 and .clip == 1 and .seed == 0)'
    holds run/metrics.jsonl 'map(.step) == [1, 2, 3, 4, 5] and .[4].loss < .[0].loss and all(
        .tokens == 52 and .label_tokens == 44 and .read_retries == 0 and .bytes_read >= 0
        and ([.grad_norm, .lr, .forward_seconds, .backward_seconds, .scratch_bytes_written,
            .peak_memory_bytes] | all(type == "number" and . > 0))
        and (.seconds - .forward_seconds - .backward_seconds | fabs) < 1e-3
        and ([.disk_busy, .compute_busy] | all(. >= 0 and . <= 1)) and .time)'
    # A new adapter changes nothing, though activations are stored in bf16.
    # shellcheck disable=SC2016  # jq's variable
    holds run/metrics.jsonl '(.[0].loss - $case[0].base_loss | fabs) < 0.05' \
        --slurpfile case "$golden/case.json"

    cp run/metrics.jsonl before
    train run --steps 5 --keep 2 --lr 0.01 2>again.err
    grep -q 'has finished' again.err
    cmp before run/metrics.jsonl
}

test_a_finished_run_needs_no_room_and_gets_its_adapter_back() {
    use_optimised_build
    train run --steps 2
    mv run/adapter kept
    train run --steps 2 --memory 1M
    diff -r kept run/adapter
    local weights=run/adapter/adapter_model.safetensors
    echo >>$weights
    refused 1 'bytes that belong to no tensor' train run --steps 2
    cp kept/adapter_model.safetensors $weights
    printf damage | dd of=$weights bs=1 seek=$(($(stat -c %s $weights) - 6)) conv=notrunc
    refused 1 'adapter is not as the run left it' train run --steps 2
    : >$weights
    refused 1 'adapter is not as the run left it' lazylora resume run
    rm -r run/adapter run/checkpoints
    refused 1 'adapter is missing, and the last checkpoint cannot restore it' lazylora resume run
    holds run/metrics.jsonl 'length == 2'
}

test_a_finished_run_prints_the_same_json_even_without_its_model() {
    use_optimised_build
    cp -r "$golden/model" model
    local command=(lazylora train --model model --data "$golden/data.jsonl" --steps 1 --run run --json)
    "${command[@]}" --eval-data "$golden/data.jsonl" --allow-overlap 2>said | jq -S . >first
    grep -q -- '--eval-data: .* also occur in the training data' said
    "${command[@]}" --eval-data "$golden/data.jsonl" --allow-overlap | jq -S . | cmp first -
    rm -r model
    lazylora resume run --json | jq -S . | cmp first -
}

test_the_plan_counts_the_one_reading_of_a_model_that_fits() {
    use_case small
    plan --max-read-rate 50K --steps 1 --json >plan.json
    # shellcheck disable=SC2016  # jq's variable
    holds plan.json '.[0] | .bytes_read_per_step == 0 and (.loading_seconds * 5e4 / $bytes | . > 0.6 and . < 2)' \
        --argjson bytes "$(cat "$golden"/model/*.safetensors | wc -c)"
    holds plan.json '.[0] | .seconds_per_step > .loading_seconds'
    plan --max-read-rate 50K --gflops 100 --steps 1 >said
    grep -q 'limited by the disk: .*once the model is read' said
    grep -q 'best help *a faster disk$' said
    plan --max-read-rate 50K --gflops 100 --steps 1000000 | grep 'limited by arithmetic'
}

test_the_plan_counts_that_the_first_step_finds_the_pool_empty() {
    use_optimised_build
    local flags=(--model "$DEMO/model" --data "$DEMO/train.jsonl" --batch-tokens 1024 --threads 1
        --max-read-rate 50K --json) least
    least=$(least_memory lazylora plan "${flags[@]}")
    for steps in 1 100; do
        lazylora plan "${flags[@]}" --memory "$least" --steps "$steps"
    done >plans.json
    holds plans.json '.[0].bytes_read_per_step > 0 and .[0].loading_seconds > 0 and
        ((.[0].seconds_per_step - .[1].seconds_per_step) / .[0].loading_seconds | . > 0.5 and . < 1.5)'
}

test_held_out_rows_never_shrink_the_chunks_of_every_step() {
    use_optimised_build
    local flags=(--model "$DEMO/model" --data "$DEMO/train.jsonl" --threads 1 --batch-tokens 4096 --json) least
    least=$(least_memory lazylora plan "${flags[@]}")
    for memory in $(seq "${least%M}" 2 $((${least%M} + 16))); do
        lazylora plan "${flags[@]}" --memory "${memory}M" >both
        lazylora plan "${flags[@]}" --memory "${memory}M" --eval-data "$DEMO/train.jsonl" --allow-overlap >>both
        holds both '.[1].chunk_tokens >= ([.[0].chunk_tokens, 256] | min)'
    done
    holds both '.[1].sweep_tokens > .[0].sweep_tokens'
}

test_a_job_with_no_sweep_ends_whichever_stage_is_late() {
    use_optimised_build
    train run --steps 1
    for stage in reader prefetch compute optim tracer; do
        rm run/finished
        LATE_STAGE=lazylora-$stage LD_PRELOAD=$BUILD/tools/late_stage timeout 30 lazylora resume run
        [[ -e run/finished ]]
    done
}

test_epochs_order_and_seed() {
    use_optimised_build
    train whole --epochs 3 --batch-tokens 4096
    holds whole/metrics.jsonl 'map(.tokens) == [52, 52, 52]'
    train ordered --epochs 2 --batch-tokens 34 --no-shuffle
    holds ordered/metrics.jsonl 'map(.tokens) == [33, 19, 33, 19]'
    train once --batch-tokens 34 --no-shuffle
    holds once/metrics.jsonl 'map(.tokens) == [33, 19]'
    for run in 1a 1b 2a; do train "$run" --steps 4 --batch-tokens 34 --seed "${run%?}"; done
    same_adapter 1a 1b
    if same_adapter 1a 2a; then fail "the seed made no difference"; fi
}

test_warm_up_is_five_steps_or_a_fifth() {
    use_optimised_build
    for steps in 4 10 100; do plan --steps "$steps" --json; done >plans
    plan --steps 10 --warmup 7 --json >>plans
    plan --steps 100 --warmup 0 --json >>plans
    holds plans 'map(.warmup) == [0, 2, 5, 7, 0]'
    train run --steps 10 --lr 0.5e-3 --max-length 4
    holds run/metrics.jsonl '.[0].lr == 0.25e-3 and .[1].lr == 0.5e-3 and .[2].lr < 0.5e-3'
}

test_long_examples_are_cut_and_counted() {
    use_optimised_build
    train run --steps 1 --max-length 10 2>run.err
    holds run/metrics.jsonl '.[0] | .tokens == 22 and .label_tokens == 14'
    grep -Eq 'warning.* 2 .*cut' run.err || fail "$(cat run.err)"
    train small --steps 1 --batch-tokens 12 --no-shuffle --drop-long-rows
    holds small/run.json '.[0].settings.max_length == 12'
    holds small/metrics.jsonl '.[0].tokens == 2'
}

test_held_out_loss_is_the_same_riding_along_or_alone() {
    local flags=(--steps 3 --adapter "$golden/adapter" --precision fp32 --batch-tokens 52)
    cp "$golden/data.jsonl" few.jsonl
    for _ in {1..40}; do cat few.jsonl; done >many.jsonl
    train riding "${flags[@]}" --eval-data few.jsonl --allow-overlap --eval-every 2
    holds riding/eval.jsonl 'map(.step) == [0, 2, 3] and all(.label_tokens == 44)'
    use_optimised_build
    train alone "${flags[@]}" --eval-data many.jsonl --allow-overlap --eval-every 2
    holds alone/run.json '.[0] | .layout.sweep_tokens < .datasets[1].tokens'
    train plain "${flags[@]}"
    train ends "${flags[@]}" --eval-data few.jsonl --allow-overlap
    holds ends/eval.jsonl 'map(.step) == [0, 3]'

    jq -s 'map(.loss)' riding/eval.jsonl >losses
    jq -s 'map(.loss)' alone/eval.jsonl >>losses
    holds losses 'transpose | length == 3 and all(.[0] - .[1] | fabs < 1e-5)'
    # Held-out rows are the training rows here, so step 3 starts from the loss after step 2.
    jq -s 'map(.loss) | [.[0], .[2]]' plain/metrics.jsonl >>losses
    holds losses '[.[0][:2], .[2]] | transpose | all(.[0] - .[1] | fabs < 1e-5)'
    same_adapter plain riding
    same_adapter plain alone
}

test_changes_are_refused_by_name() {
    use_optimised_build
    copy_model model odd
    cp "$golden/data.jsonl" rows.jsonl
    inputs=(--model model --data rows.jsonl --precision fp32)
    train run --steps 2 --lr 0.001
    rm run/finished
    cp -r run before
    refused 2 '--lr at 0.001, not 0.002' train run --steps 2 --lr 0.002
    refused 2 '--lr at 0.001, not 0.0005' train run --steps 2
    refused 2 '--steps at 2, not 1' train run --steps 1 --lr 0.001
    refused 2 '--no-shuffle' train run --steps 2 --lr 0.001 --no-shuffle
    refused 2 '--eval-data' train run --steps 2 --lr 0.001 --eval-data rows.jsonl
    refused 2 'with no --adapter' train run --steps 2 --lr 0.001 --adapter "$golden/adapter"
    refused 2 '--precision at "fp32", not "bf16"' lazylora resume run --precision bf16

    echo '{"input_ids": [1, 2, 3]}' >>rows.jsonl
    refused 2 'other data .*rows.jsonl.*4 rows.* 5 and' train run --steps 2 --lr 0.001
    cp "$golden/data.jsonl" rows.jsonl
    edit_json model/config.json '.routed_scaling_factor = 2'
    refused 2 'another model' lazylora resume run
    diff -r before run
    lazylora resume run --model "$golden/model" --threads 2 --memory 1G

    use_case odd
    train started --steps 1 --adapter "$golden/adapter"
    refused 2 'an --adapter to start from' train started --steps 1
    refused 2 'not the one that this run began from' train started --steps 1 \
        --adapter "$golden/trained"
}

test_a_stopped_run_goes_on_after_a_move_to_a_path_with_spaces() {
    use_optimised_build
    mkdir "my \$files; 'é'"
    cd "my \$files; 'é'"
    copy_model 'the model' odd
    cp "$golden/data.jsonl" 'the rows.jsonl'
    inputs=(--model 'the model' --data 'the rows.jsonl' --steps 60 --batch-tokens 34)
    train whole --scratch 'fast disk'
    same "$(ls -A 'fast disk')" ''

    lazylora train "${inputs[@]}" --threads 1 --run 'first place' &
    eventually test -s 'first place/metrics.jsonl'
    kill -TERM $!
    wait $! || true
    mv 'first place' 'second place'
    [[ ! -e 'second place/finished' ]]
    lazylora resume 'second place'
    [[ ! -e 'first place' ]]
    holds 'second place/metrics.jsonl' 'map(.step) == [range(1; 61)]'
    same_adapter whole 'second place'
}

test_resume_does_not_read_a_pipe_again() {
    use_optimised_build
    lazylora train --model "$golden/model" --data /dev/stdin --steps 1 --run run <"$golden/data.jsonl"
    rm run/finished
    lazylora resume run
    [[ -e run/finished ]]
}

test_plan_describes_the_run_and_makes_nothing() {
    mkdir temporary
    export TMPDIR=$PWD/temporary
    local flags=(--epochs 2 --batch-tokens 34 --memory 200M)
    plan "${flags[@]}" --run run --json >plan.json
    plan "${flags[@]}" >plan.txt
    same "$(find . -mindepth 1 -type d)" ./temporary
    for line in 'batch +34 tokens' 'memory .* of 200 MB' scratch 'time .* ends 2[0-9]{3}-'; do
        grep -Eq "^ *$line" plan.txt || fail "no /$line/ in $(cat plan.txt)"
    done
    holds plan.json 'length == 1 and (.[0] | .batch_tokens == 34 and .memory_bytes <= 2e8
        and ([.memory_bytes, .scratch_bytes, .seconds_per_step] | all(. > 0)))'
    use_optimised_build
    train run "${flags[@]}"
    same "$(wc -l <run/metrics.jsonl)" "$(jq .steps plan.json)"
    holds run/metrics.jsonl "all(.peak_memory_bytes <= $(jq .memory_bytes plan.json))"
}

test_the_least_memory_is_enough_and_no_less_is() {
    use_optimised_build
    use_case small
    local flags=(--steps 1 --eval-data "$golden/data.jsonl" --allow-overlap)
    memory=$(least_memory train run "${flags[@]}")
    refused 2 "--memory $memory" train run "${flags[@]}" --memory "$((${memory%M} - 1))M"
    train run "${flags[@]}" --memory "$memory"
    holds run/metrics.jsonl ".[0].peak_memory_bytes <= ${memory%M}e6"
}

test_the_least_scratch_is_enough() {
    on_small_disk 4096 true 2>/dev/null || skip "a small file system cannot be mounted here"
    use_optimised_build
    for name in odd deep; do
        use_case "$name"
        local command=(lazylora train "${inputs[@]}" --steps 2 --batch-tokens 410 --run "$name"
            --scratch disk)
        refused 2 'scratch needs at least .*--scratch' on_small_disk 8192 "${command[@]}"
        least=$(sed -En 's/.*at least ([0-9.]+) (.)B.*/\1\U\2/p' refused.err | numfmt --from=si)
        on_small_disk "$least" "${command[@]}"
    done
}

test_plan_measures_the_disk_that_train_would_use() {
    on_small_disk 4096 true 2>/dev/null || skip "a small file system cannot be mounted here"
    use_optimised_build
    use_case deep
    local plan=(lazylora plan "${inputs[@]}" --rank 1 --batch-tokens 4096)
    refused 2 'scratch needs' on_small_disk 4M "${plan[@]}" --run disk/run
    TMPDIR=$PWD/disk on_small_disk 4M "${plan[@]}" --run run
}

test_a_model_that_fits_is_read_once() {
    use_optimised_build
    use_case small
    train run --steps 4 --lr 0 --batch-tokens 4096
    holds run/metrics.jsonl ".[0].bytes_read > 0 and (.[1:] | all(.bytes_read == 0))
        and .[0].bytes_read <= $(jq .model.bytes run/run.json)"
}

test_every_command_and_stage_has_help() {
    use_optimised_build
    for command in $(lazylora --help | sed -n 's/^  \([a-z]\+\) .*/\1/p'); do
        lazylora "$command" --help >help.txt || fail "$command has no help"
        grep -q "^Usage: lazylora $command" help.txt || fail "$command: $(cat help.txt)"
        grep -q '^Example' help.txt || fail "$command has no example"
    done
    for program in "$BUILD"/bin/lazylora-*; do
        "$program" --help >help.txt
        grep -q '^Usage: ' help.txt || fail "$program: $(cat help.txt)"
    done
}

run_tests
