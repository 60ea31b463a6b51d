#!/usr/bin/env bash
# `train --config`, and the config.yaml of every run.
source "$(dirname "$0")/../harness.sh"

CASE=$ROOT/tests/families/granitemoe
INPUTS=(--model "$CASE/model" --data "$CASE/data.jsonl")

# settings_of FLAG...: as a job's first draft has them.
settings_of() {
    rm -f draft.json
    lazylora-configure draft.json train --run run "$@"
    jq -Sc '.settings | .given |= sort' draft.json
}

test_a_file_sets_what_its_flags_would_however_it_was_saved() {
    cat >job.yaml <<END
# a comment
model: $CASE/model
data: [one.jsonl, ~/two.jsonl]
eval_data:
  - "held out.jsonl"
lr: 1e-3  # another
targets: [q_proj, o_proj]
layers: 1-2
for: llama.cpp
thinking: off
memory: 1.5G
no-shuffle: True
supervise: false
seed:
END
    local typed file
    typed=$(settings_of --model "$CASE/model" --data one.jsonl ~/two.jsonl --eval-data 'held out.jsonl' --lr 0.001 \
        --targets q_proj,o_proj --layers 1-2 --for llama.cpp --thinking off --memory 1500M --no-shuffle)
    { printf '\xef\xbb\xbf---\n' && sed 's/$/\r/' job.yaml; } >windows.yaml
    iconv -t UTF-16 job.yaml >wide.yaml
    for file in job windows wide; do same "$(settings_of --config $file.yaml)" "$typed"; done
}

test_the_command_line_wins() {
    printf '%s\n' 'data: [a, b]' 'rank: 4' 'epochs: 3' 'alpha: 7' >job.yaml
    same "$(settings_of --rank 8 --config job.yaml "${INPUTS[@]}" --steps 5 | jq -c '[.rank, .alpha, .steps, .epochs, .data]')" \
        "[8,7,5,null,[\"$CASE/data.jsonl\"]]"
}

# refuses PATTERN LINE...
refuses() {
    printf '%s\n' "${@:2}" >job.yaml
    refused 2 "job.yaml.*$1" lazylora-configure draft.json train "${INPUTS[@]}" --run run --config job.yaml
}

test_a_mistake_is_named_with_its_line() {
    refuses "line 2: unknown key 'epochz'; did you mean epochs" 'rank: 4' 'epochz: 2'
    refuses 'line 1: --rank takes a whole number' 'rank: four'
    refuses "line 2: 'batch-tokens' is also on line 1" 'batch_tokens: 64' 'batch-tokens: 128'
    refuses 'line 1: rank takes one value' 'rank: [4, 8]'
    refuses 'line 1: supervise takes true or false' 'supervise: 2'
    refuses 'line 2: .*not further keys' 'lora:' '  rank: 4'
    refuses 'line 2: .*indent with spaces' 'data:' $'\t- a'
    refuses 'not a list' "data: $(printf '[%.0s' {1..100000})"
    refuses 'not an alias' 'rank: &r 4' 'alpha: *r'
    refuses 'no flag can hold' 'layers: "1\0-2"'
    refuses 'a second document' 'rank: 4' --- 'rank: 8'
    refuses 'has no flags' 'rank:4'
    refuses 'has no flags' '# nothing'
    refuses 'save it as UTF-8' $'data: caf\xe9'
    refuses 'upgrade lazylora' 'lazylora-config: 2'
    refuses 'cannot be set in a file' 'config: job.yaml'
    refused 2 'nowhere.yaml' lazylora plan --config nowhere.yaml
}

test_a_file_runs_no_command_unless_it_is_trusted() {
    refuses 'line 1: notify is a command.*--trust' 'notify: touch ran'
    same "$(settings_of "${INPUTS[@]}" --config job.yaml --trust | jq -r .notify)" 'touch ran'
    refuses 'trust cannot be set in a file' 'trust: true'
}

test_a_run_is_repeated_from_its_own_file_with_its_plans_choices() {
    local data='a: #b [c].jsonl'
    head -n 8 "$DEMO/train.jsonl" >"$data"
    LAZYLORA_MODEL_DIR=$DEMO/model lazylora train --data "$data" --run first --rank 2 --alpha 0.1 --layers 3-3 --no-shuffle
    grep -x "batch-tokens: $(jq .layout.batch_tokens first/run.json)" first/config.yaml
    grep -x 'optimizer: adamw' first/config.yaml
    mkdir elsewhere
    (cd elsewhere && lazylora train --config ../first/config.yaml --run ../second)
    cmp {first,second}/adapter/adapter_model.safetensors
    lazylora train --config first/config.yaml --run first 2>said
    grep -q 'has finished' said
}

test_rows_that_a_run_set_aside_are_named_in_its_file() {
    use_optimised_build
    lazylora train --model "$DEMO/model" --data "$DEMO/train.jsonl" --run first --steps 2 --batch-tokens 128 --patience 3
    grep -x "hold-out: $(jq .rows_set_aside first/run.json)" first/config.yaml
    lazylora train --config first/config.yaml --run second
    cmp {first,second}/adapter/adapter_model.safetensors
    same "$(jq .loss second/eval.jsonl)" "$(jq .loss first/eval.jsonl)"
    lazylora train --config first/config.yaml --run first --steps 3
    grep -x 'steps: 3' first/config.yaml
}

test_a_users_file_in_the_run_is_left_alone() {
    mkdir run
    printf '%s\n' 'steps: 1' 'run: run' | tee kept >run/config.yaml
    lazylora train "${INPUTS[@]}" --config run/config.yaml
    cmp kept run/config.yaml
}

test_the_first_format_still_reads() {
    same "$(settings_of --config "$ROOT/tests/samples/config-v1.yaml" | jq -c '[.data, .lr, .memory, .no_shuffle, .engine]')" \
        '[["/data/a.jsonl","/data/b: c.jsonl"],0.002,900000000,true,"llama.cpp"]'
}

run_tests
