#!/usr/bin/env bash
# shellcheck disable=SC2016  # jq's variables
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

generate() { lazylora generate --model "$DEMO/model" --precision fp32 --threads 1 "$@"; }

# from_case FOLDER FLAG...: twelve tokens after the case's prompt.
from_case() {
    lazylora generate --model "$1/model" --precision fp32 --max-tokens 12 --json --ignore-eos \
        --prompt-ids "$(jq -r '.greedy.prompt | join(",")' "$1/case.json")" "${@:2}"
}

test_greedy_ids_are_the_oracles() {
    use_optimised_build
    local case
    for case in "$CASES"/*/; do
        same "$(from_case "$case")" "$(jq -c '{ids: .greedy.without_adapter}' "$case/case.json")"
        same "$(from_case "$case" --adapter "$case/adapter")" \
            "$(jq -c '{ids: .greedy.with_adapter}' "$case/case.json")"
    done
}

test_answers_do_not_depend_on_their_company() {
    local case=$CASES/groups others=() length
    for length in 1 2 3 4 5; do others+=(--prompt-ids "$(seq -s, "$length")"); done
    from_case "$case" --adapter "$case/adapter" --compare "${others[@]}" --batch-tokens 6 >answers
    same "$(jq -sc '[length, .[0].base.ids, .[0].adapter.ids]' answers)" \
        "$(jq -c '.greedy | [6, .without_adapter, .with_adapter]' "$case/case.json")"
}

test_text_is_continued_and_chats_are_answered() {
    same "$(generate --prompt '“Where are you going?”' --max-tokens 3)" ' asked Dorothy.'
    printf '\xEF\xBB\xBFI have lost the lady.\r\n\r\nWhere is the bed?' >prompts.txt
    generate --chat --prompt-file prompts.txt --json >answers
    same "$(jq -r '.prompt + " " + .text' answers | head -n 1)" \
        'I have lost the lady. I have been in the house, and I have been in the first place.'
    local length
    length=$(jq -s '.[0].ids | length' answers)
    ((length < 64))
    use_optimised_build
    same "$(generate --chat --prompt 'I have lost the lady.' --ignore-eos --json \
        --max-tokens $((length + 2)) | jq '.ids | length')" $((length + 2))
}

test_sampling_follows_the_seed() {
    use_optimised_build
    sample() { generate --prompt The --max-tokens 12 --temperature 1 "$@"; }
    same "$(sample --seed 1)" "$(sample --seed 1)"
    [[ $(sample --seed 1) != "$(sample --seed 2)" ]]
    same "$(sample --top-p 0.001)" "$(generate --prompt The --max-tokens 12)"
}

test_reading_stays_flat_in_a_pool_too_small_for_the_model() {
    use_optimised_build
    local flags=(--prompt The --max-tokens 200 --ignore-eos)
    refused 2 'lower --max-tokens' generate "${flags[@]}" --memory 1M
    generate "${flags[@]}" --log sweeps \
        --memory "$(grep -o -- '--memory [0-9]*M' refused.err | cut -d' ' -f2)"
    jq -es 'map(.bytes_read) | (.[10:50] | add) as $early | (.[160:200] | add) as $late |
        length == 200 and $early > 0 and $late < 1.1 * $early' sweeps
}

test_a_stop_keeps_what_was_written() {
    use_optimised_build
    lazylora generate --model "$DEMO/model" --prompt The --max-tokens 5000 --ignore-eos --json \
        --threads 1 --log sweeps >answer &
    eventually test -s sweeps
    kill -TERM $!
    local status=0
    wait $! || status=$?
    same "$status" 143
    jq -e '.unfinished and (.ids | length > 0)' answer
}

test_a_run_answers_its_held_out_rows() {
    head -n 4 "$DEMO/train.jsonl" >rows.jsonl
    cp -r "$DEMO/model" model
    PATH=$BUILD/bin:$PATH lazylora train --model model --data rows.jsonl --steps 2 --lr 0.01 --run run
    local flags=(--max-tokens 6 --precision fp32 --threads 1 --json)
    lazylora generate --run run --data "$DEMO/heldout.jsonl" --rows 2 "${flags[@]}" >answers
    same "$(jq -c '[.prompt, .reference]' answers)" \
        "$(head -n 2 "$DEMO/heldout.jsonl" | jq -c '[.instruction, .output]')"
    use_optimised_build
    jq -r .prompt answers | lazylora generate --model model --adapter run/adapter --chat --prompt-file - \
        "${flags[@]}" | cmp - <(jq -c 'del(.reference)' answers)
    lazylora generate --run run --data rows.jsonl --rows 1 --max-tokens 2 --compare | grep '^\[reference\] Aye'
    generate --data - --max-tokens 1 --json <<<'{"prompt": "Hi", "chosen": "Aye", "rejected": "Nay"}' |
        jq -es 'map([.prompt, .reference]) == [["Hi", "Aye"]]'
    refused 2 'line 1: this is plain text' generate --data - <<<'{"text": "No question here."}'
    LAZYLORA_MODEL_DIR=$ROOT/tests/families/llama/model lazylora export --adapter run --format peft --out first
    mv model moved
    LAZYLORA_MODEL_DIR=moved lazylora export --adapter run --format peft --out second
    cmp {first,second}/adapter_model.safetensors
    refused 2 'was in .*model, which is not there' lazylora generate --run run --prompt a
    LAZYLORA_MODEL_DIR=moved lazylora generate --run run --prompt a --max-tokens 1
}

# converses_as_it_would_answer_afresh MODEL FLAG...
converses_as_it_would_answer_afresh() {
    local flags=(--model "$1" --precision fp32 --threads 1 --json "${@:2}")
    printf '%s\r\n' 'I have lost the lady.' '' "Where is\\" $'the bed?\rAnd the table?' |
        lazylora generate --chat "${flags[@]}" --log sweeps >turns
    same "$(jq -sc 'map(.prompt)' turns)" '["I have lost the lady.","Where is\nthe bed?","And the table?"]'
    jq -sc 'range(1; 4) as $turns | {messages: [.[:$turns][]
        | {role: "user", content: .prompt}, {role: "assistant", content: .text}]}' turns >chats.jsonl
    same "$(PATH=$BUILD/bin:$PATH lazylora generate "${flags[@]}" --data chats.jsonl --log afresh | jq -c .ids)" \
        "$(jq -c .ids turns)"
    # Each turn computes again at most the last answer.
    jq -en --slurpfile kept sweeps --slurpfile afresh afresh \
        '($kept | map(.tokens) | add) < 0.75 * ($afresh | map(.tokens) | add)'
}

test_a_conversation_keeps_its_cache_between_turns() {
    converses_as_it_would_answer_afresh "$DEMO/model" --max-tokens 12
    use_optimised_build
    converses_as_it_would_answer_afresh "$DEMO/model" --max-tokens 60 --batch-tokens 7
    refused 2 'has room for 40' generate --chat --context 40 <<<$'One\nTwo\nThree'
    refused 2 'not UTF-8' generate --chat <<<$'\xFF'
    same "$(generate --chat </dev/null)" ''
    script -qec "lazylora generate --model '$DEMO/model' --chat --precision fp32" /dev/null \
        <<<'I have lost the lady.' | grep '> I have been in the house'
}

# The template drops what it put before an answer, so recurrent states must go back.
test_a_conversation_follows_a_template_that_rewrites_its_history() {
    use_optimised_build
    sed 's/"vocab_size": 131/"vocab_size": 499/' "$ROOT/tests/families/qwen3_5_moe/model/config.json" >config.json
    lazylora synth --config config.json --out model --seed 2
    rm model/tiktoken.model
    cp "$ROOT"/tests/families/tokenizer/* model
    sed -i 's/assistant\\n/&Hm. /' model/chat_template.jinja
    converses_as_it_would_answer_afresh model --max-tokens 3
}

test_a_conversation_that_waits_for_a_message_can_be_stopped() {
    use_optimised_build
    mkfifo typed
    exec 5<>typed
    lazylora generate --model "$DEMO/model" --chat --max-tokens 3 <typed >answer &
    echo Hello >&5
    eventually test -s answer
    kill -TERM $!
    local status=0
    wait $! || status=$?
    same "$status $(ls "$TMPDIR")" '143 '
}

test_bad_prompts_are_refused() {
    refused 2 'give one of --prompt' generate
    refused 2 'not a list of token ids' generate --prompt-ids 1,,2
    refused 2 'vocabulary is 2080' generate --prompt-ids 1,2080
    refused 2 'add --adapter' generate --prompt a --compare
    refused 2 'add --chat' generate --prompt a --system b
    refused 2 'has no prompt' generate --prompt-file - <<<' '
    refused 2 'line 2 is not UTF-8' generate --prompt-file <(printf 'a\n\xFF\n')
    refused 2 'no special token|tiktoken.model' lazylora generate --model "$CASES/small/model" --prompt a
}

run_tests
