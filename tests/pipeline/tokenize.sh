#!/usr/bin/env bash
# Rows of every shape to tokens and labels.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

MODEL=$DEMO/model
END='<|close|>message<|sep|><|end_of_msg|>'
ANSWER_END="<|close|>response<|sep|>$END"
ASSISTANT='<|open|>message role="assistant"<|sep|>'

tokenize() { lazylora tokenize --model "$MODEL" "$@"; }
row() { tokenize --data - "${@:2}" <<<"$1"; }
shown() { row "$@" --show | tail -n +2; }
turn() { echo "<|open|>message role=\"$1\"<|sep|>$2$END"; }
answer() { echo "$ASSISTANT<|open|>response<|sep|>⟦$1$ANSWER_END⟧"; }
contains() { [[ $1 == *"$2"* ]] || fail "expected '$2' in '$1'"; }

# use_specials NAME...: the demo's ranks with other special tokens.
use_specials() {
    MODEL=$PWD
    cp "$DEMO/model/tiktoken.model" .
    jq -n '{added_tokens_decoder: ($ARGS.positional | to_entries |
        map({key: "\(.key + 2048)", value: {content: .value}}) | from_entries)}' \
        --args "$@" >tokenizer_config.json
}

test_the_real_tokenizer_gives_the_expected_ids() {
    need_shared_data
    MODEL=$SHARED_DATA/kimi-k3
    local vectors=$SHARED_DATA/vectors/tokenize.jsonl
    tokenize --raw --data "$vectors" | cmp - <(jq -c '{ids}' "$vectors")
    same "$(tokenize --raw --data "$SHARED_DATA/corpus/en-my-antonia.txt" | jq '.ids | length')" 101395
}

test_the_real_chats_give_the_expected_ids_and_labels() {
    need_shared_data
    MODEL=$SHARED_DATA/kimi-k3
    local options flags vectors=$SHARED_DATA/vectors/chat.jsonl
    for options in $(jq -c .options "$vectors" | sort -u); do
        jq -c --argjson options "$options" 'select(.options == $options)' "$vectors" >group
        mapfile -t flags < <(jq -r '. // {} | to_entries[] | "--\(.key)=\(.value)"' <<<"$options")
        jq -c .row group | tokenize --data - "${flags[@]}" | cmp - <(jq -c '{input_ids, labels}' group)
    done
}

test_every_real_dataset_is_read_whole() {
    need_shared_data
    tokenize --data "$SHARED_DATA"/datasets/*.json* >rows
    same "$(wc -l <rows)" 1412
    tokenize --data "$SHARED_DATA"/datasets/*.csv --columns prompt=dialogue,completion=section_text >rows
    same "$(wc -l <rows)" 100
}

test_every_shape_of_one_exchange_gives_the_same_row() {
    cat >rows <<'EOF'
{"messages": [{"role": "user", "content": "Q\n\nI"}, {"role": "assistant", "content": "42"}]}
{"conversations": [{"from": "human", "value": "Q\n\nI"}, {"from": "gpt", "value": "42"}]}
{"instruction": " Q ", "input": "I\n", "output": "\u00a042 "}
{"instruction": "Q", "context": "I", "response": "42", "messages": null}
{"prompt": "Q\n\nI", "completion": "42"}
{"prompt": [{"role": "user", "content": "Q\n\nI"}], "completion": [{"role": "assistant", "content": "42"}]}
{" Question": "Q\n\nI", "ANSWER ": 42}
EOF
    same "$(tokenize --data rows | uniq -c | awk '{print $1}')" 7
    same "$(shown "$(head -n 1 rows)")" "$(turn user $'Q\n\nI')$(answer 42)"
}

test_of_three_identical_turns_only_the_assistants_is_trained() {
    same "$(shown '{"system": "Aye", "prompt": "Aye", "completion": "Aye"}')" \
        "$(turn system Aye)$(turn user Aye)$(answer Aye)"
}

test_every_assistant_turn_is_trained_unless_its_weight_is_zero() {
    local chat='{"messages": [{"role": "assistant", "content": "a"},
        {"role": "assistant", "content": "b", "weight": 0.0}, {"role": "assistant", "content": "c"}]}'
    same "$(shown "$chat")" "$(answer a)$ASSISTANT<|open|>response<|sep|>b$ANSWER_END$(answer c)"
}

test_the_end_token_is_trained_once_even_when_it_is_the_padding() {
    MODEL=$PWD
    cp "$DEMO/model/tiktoken.model" .
    jq '.pad_token = "[EOS]"' "$DEMO/model/tokenizer_config.json" >tokenizer_config.json
    same "$(row '{"text": "Aye [EOS]"}' | jq -c '.labels | [indices(2049), length - 1] | .[0] == [.[1]]')" true
    same "$(row '{"prompt": "a", "completion": "<|end_of_msg|>"}' | jq -c '.labels | map(select(. == 2050))')" '[2050]'
}

test_an_answer_keeps_its_leading_space_or_newline() {
    contains "$(shown '{"prompt": "a ", "completion": " the"}')" "$(answer ' the')"
    contains "$(shown '{"prompt": "a\n", "completion": "\nthe"}')" "$(answer $'\nthe')"
}

test_thinking_follows_the_reasoning_or_the_flag() {
    local chat='{"messages": [{"role": "assistant", "content": "A", "reasoning_content": "R"}]}'
    contains "$(shown "$chat" --effort low)" \
        "thinking_effort=low\`.$END$ASSISTANT<|open|>think<|sep|>⟦R<|close|>think<|sep|><|open|>response<|sep|>A"
    same "$(shown "$chat" --thinking off)" "$(answer A)"
    contains "$(shown '{"prompt": "a", "completion": "b"}' --thinking on)" '⟦<|close|>think<|sep|>'
}

TOOL_CHAT='{"tools": [{"name": "f", "description": "ğ\u001f"}], "messages": [
    {"role": "assistant", "tool_calls": [
        {"id": "x", "function": {"name": "f", "arguments": {"n": 1.50, "l": [1e2, 12345678901234567890123]}}},
        {"id": "y", "function": {"name": "g&", "arguments": "{broken"}}]},
    {"role": "tool", "tool_call_id": "y", "content": "second"},
    {"role": "tool", "tool_call_id": "x", "content": "first"}]}'
TOOL_LIST='[{"function":{"description":"ğ\u001f","name":"f"},"type":"function"}]'

test_tool_calls_keep_their_numbers_as_spelled_and_results_follow_their_order() {
    local text
    text=$(shown "$TOOL_CHAT")
    contains "$text" "$TOOL_LIST"
    contains "$text" 'key="n" type="number"<|sep|>1.50<|close|>'
    contains "$text" 'key="l" type="array"<|sep|>[1e2, 12345678901234567890123]<|close|>'
    contains "$text" 'call tool="g&amp;" index="2"<|sep|><|open|>json type="object"<|sep|>{broken<'
    contains "$text" "⟧$(turn 'tool" tool="f" index="1' first)$(turn 'tool" tool="g&amp;" index="2' second)"
}

test_kimi_linears_special_tokens_select_its_chat_format() {
    use_specials '[BOS]' '<|im_'{end,user,assistant,system,middle}'|>' \
        '<|tool_call'{s_section_begin,s_section_end,_begin,_argument_begin,_end}'|>'
    same "$(shown '{"system": "S", "prompt": "U", "completion": "A"}')" \
        "$(printf '<|im_%s|>%s<|im_middle|>%s' system system 'S<|im_end|>' user user 'U<|im_end|>' \
            assistant assistant '⟦A<|im_end|>⟧')"
    local text
    text=$(shown "$TOOL_CHAT")
    contains "$text" "<|im_system|>tool_declare<|im_middle|>$TOOL_LIST<|im_end|>"
    contains "$text" '⟦<|tool_calls_section_begin|><|tool_call_begin|>functions.f:0<|tool_call_argument_begin|>{"n": 1.50, '
    contains "$text" $'⟧<|im_system|>tool<|im_middle|>## Return of functions.g&:1\nsecond<|im_end|>'
    text=$(shown '{"conversations": [{"from": "function_call", "value": "{\"name\": \"f\"}"},
        {"from": "observation", "value": "ok"}]}')
    contains "$text" 'functions.f:0<|tool_call_argument_begin|>{}<|tool_call_end|>'
    contains "$text" '## Return of functions.f:0'
    refused 2 'no place for reasoning.*--thinking off' \
        row '{"messages": [{"role": "assistant", "content": "A", "reasoning": "R"}]}'
}

test_a_tokenizer_that_cannot_serve_is_refused() {
    use_specials '[BOS]' '[EOS]'
    same "$(shown '{"text": "Aye"}')" '[BOS]⟦Aye[EOS]⟧'
    refused 2 'no chat format' row '{"prompt": "a", "completion": "b"}' --skip-bad-rows
    sed -i '$d' tiktoken.model
    refused 2 'tiktoken.model has 2047 tokens' row '{"text": "a"}'
    sed -i '300s/ .*/ x/' tiktoken.model
    refused 2 'tiktoken.model, line 300' row '{"text": "a"}'
    rm tiktoken.model
    refused 2 'no tokenizer.json or tiktoken.model' row '{"text": "a"}' --skip-bad-rows
    same "$(row '{"input_ids": [5, 6]}')" '{"input_ids":[5,6],"labels":[-100,6]}'
}

test_a_bad_row_is_named_or_skipped_and_counted() {
    local bad problem
    echo '{"text": "a"}' >rows.jsonl
    while IFS='|' read -r bad problem; do
        printf '{"text": "a"}\n\n%s\n' "$bad" >one.jsonl
        refused 2 "one.jsonl, line 3: .*$problem" tokenize --data one.jsonl
        echo "$bad" >>rows.jsonl
    done <<'EOF'
{"text": "cut|not valid JSON
{"text": "a", "text": "b"}|duplicate
{"text": "a", "Text": "b"}|'text' appears twice
{"text": ["a"]}|'text' must be text
[1]|must be a JSON object
{"body": "a"}|\(body\).*--columns
{"instruction": "a"}|'output' is missing
{"instruction": "a", "output": "b", "history": [["c"]]}|'history': entry 1 is not
{"messages": [{"role": "narrator", "content": "a"}]}|message 1: the role is 'narrator'
{"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}|'image_url' cannot be rendered
{"messages": [{"role": "assistant", "content": "a", "weight": 0.5}]}|'weight'
{"messages": [{"role": "tool", "content": "a"}]}|answers no call
{"input_ids": [1, 2.5]}|entry 2 is not a token id
{"input_ids": [1, 2], "labels": [2]}|'labels' has 1 entries
{"input_ids": [0, 1, 2], "attention_mask": [0, 1, 1]}|padding
EOF
    echo '{"text": "b"}' >>rows.jsonl
    same "$(tokenize --data rows.jsonl --skip-bad-rows 2>err | wc -l)" 2
    grep -q 'skipped 15 bad rows' err
}

test_whatever_is_unused_cut_or_empty_is_said() {
    row '{"id": 7, "prompt": "a", "completion": "b"}' --max-length 5 2>err >out
    same "$(jq '.input_ids | length' out)" 5
    local said
    for said in 'not trained: id' '1 row cut' 'no token to train'; do
        contains "$(cat err)" "$said"
    done
    same "$(row $'{"text": null}\n{"text": "a"}' 2>err | wc -l)" 1
    contains "$(cat err)" 'empty text left out'
}

test_a_plain_text_that_is_all_skipped_is_no_row() {
    printf '[SYSTEM_PROMPT] a\n' >marked.txt
    echo '{"text": "b"}' >rows.jsonl
    refused 2 'no row that can be used' lazylora plan --model "$MODEL" --data marked.txt --skip-bad-rows
    refused 2 'no row that can be used' lazylora plan --model "$MODEL" --data rows.jsonl --data marked.txt --skip-bad-rows
}

test_show_lets_no_control_character_reach_the_terminal() {
    same "$(shown '{"text": "\u001b[2J\u009b"}')" '[BOS]⟦\x1b[2J\x9b[EOS]⟧'
}

test_loss_masks_of_other_trainers_are_honoured_or_refused() {
    for mask in '"completion_mask": [0, 0, 1, 1]' '"assistant_masks": [false, false, true, true]'; do
        same "$(row "{\"input_ids\": [5, 6, 7, 8], $mask}" | jq -c .labels)" '[-100,-100,7,8]'
    done
    refused 2 'neither 0 nor 1' row '{"input_ids": [5, 6], "completion_mask": [0, 0.5]}'
    refused 2 '1 entries for 2' row '{"input_ids": [5, 6], "completion_mask": [1]}'
    refused 2 'shifted by some tools' row '{"input_ids": [5, 6], "loss_mask": [0, 1]}'
}

test_other_spellings_give_the_same_tokens() {
    local plain call='{"messages": [{"role": "assistant", "tool_calls": [{"name": "f", "KEY": {"a": 1}}]}]}'
    plain=$(row '{"prompt": "hi", "completion": "yo"}')
    same "$(row $'| prompt | completion |\n|---|:-:|\n| hi | yo |')" "$plain"
    jq -nr '["prompt", "completion"], ([[{role: "user", content: "hi"}], [{role: "assistant", content: "yo"}]]
        | map(tojson)) | @csv' >lists.csv
    same "$(tokenize --data lists.csv)" "$plain"
    same "$(row "${call/KEY/parameters}")" "$(row "${call/KEY/arguments}")"
}

run_tests
