#!/usr/bin/env bash
# A field or markup that can change what is trained is honoured, or its row is refused.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

MODELS=("$DEMO/model" "$ROOT/tests/families/tokenizer")
MODEL=${MODELS[0]}
ASK='{"role": "user", "content": "Tide?"}'
SAID='{"role": "assistant", "content": "High"}'

tokenize() { lazylora tokenize --model "$MODEL" --data "$@"; }
chat() { (IFS=, && echo "{\"messages\": [$*]}"); }
with() { jq -c ". + $2" <<<"$1"; }

# alike CLEAN [FLAG...]: for each model, every line of standard input gives that row's tokens.
alike() {
    cat >rows.jsonl
    for MODEL in "${MODELS[@]}"; do
        tokenize - <<<"$1" >one
        tokenize rows.jsonl "${@:2}" >got
        diff <(for _ in $(seq "$(wc -l <rows.jsonl)"); do cat one; done) got | cut -c 1-80 >&2
    done
    MODEL=${MODELS[0]}
}

# Each line of standard input is PATTERN@ROW.
all_refused() {
    local pattern row
    while IFS=@ read -r pattern row; do
        echo "$row" >bad.jsonl
        for MODEL in "${MODELS[@]}"; do refused 2 "bad.jsonl, line 1: .*$pattern" tokenize bad.jsonl; done
    done
    MODEL=${MODELS[0]}
}

# The tiny template, with a place for reasoning.
use_thinking_template() {
    cp -r "${MODELS[1]}" thinker
    sed -i "s|+ message.content }}|+ ('<think>' + message.reasoning_content + '</think>' if message.reasoning_content else '') &|" \
        thinker/chat_template.jinja
    MODELS[1]=$PWD/thinker
}

test_spellings_of_one_exchange() {
    alike "$(chat "$ASK" "$SAID")" <<'EOF'
{"input": "Tide?", "output": "High"}
{"query": "Tide?", "response": "High", "contextLength": 9}
{"instruction": "Tide?", "output": "High", "text": "### Instruction:\nTide?\n### Response:\nHigh"}
{"prompt": "Tide?", "response": "High", "label": true, "weight": 1.0, "row_id": 4}
{"instruction": null, "input": "Tide?", "output": "High"}
{"instruction": " ", "input": "Tide?", "output": "High"}
{"instruction": "Tide?", "input": NaN, "output": "High"}
[{"role": "user", "content": "Tide?"}, {"role": "assistant", "content": "High"}]
{"conversations": [{"from": "user", "value": "Tide?"}, {"from": "model", "value": "High"}]}
{"messages": [{"role": "user", "content": [{"type": "text", "content": "Tide?"}]}, {"role": "assistant", "content": [{"type": "output_text", "text": "High"}]}]}
{"prompt": "Tide?", "messages": [{"role": "user", "content": "Tide?"}, {"role": "assistant", "content": "<think>\n\n</think>\n\nHigh"}]}
EOF
    echo "{\"prompt\": $ASK, \"completion\": $SAID}" | alike "$(chat "$ASK" "$SAID")" # not pandas' columns
    printf '[%s, %s]\n' "$ASK" "$SAID" "$ASK" "$SAID" | alike "$(chat "$ASK" "$SAID")"
}

test_parts_of_the_prompt_are_in_it() {
    alike "$(chat '{"role": "system", "content": "Brief"}' '{"role": "user", "content": "Tide?\n\nAt six"}' "$SAID")" <<'EOF'
{"id": "k", "system_prompt": "Brief", "question": "Tide?", "context": "At six", "answer": "High"}
{"systemMessage": "Brief", "prompt": "Tide?", "input": "At six", "completion": "High"}
EOF
    alike "$(chat '{"role": "system", "content": "Brief"}' "${ASK/Tide/Wind}" "${SAID/High/West}" "$ASK" "$SAID")" \
        <<<'{"system": "Brief", "history": [["Wind?", "West"]], "instruction": "Tide?", "output": "High"}'
}

test_loss_flags_in_every_spelling() {
    local wrong=${SAID/High/Low} flag
    {
        for flag in '{loss: false}' '{train: false}' '{loss_mask: 0}' '{trainable: "False"}' '{masked: true}'; do
            chat "$ASK" "$(with "$wrong" "$flag")" "$ASK" "$SAID"
        done
        with "$(chat "$ASK" "$wrong" "$ASK" "$SAID")" '{loss_mask: [0, 0, 0, 1]}'
    } | alike "$(chat "$ASK" "$(with "$wrong" '{weight: 0}')" "$ASK" "$SAID")"
    for MODEL in "${MODELS[@]}"; do
        same "$(tokenize rows.jsonl --show | grep -o '⟦[A-Za-z]*' | sort -u)" ⟦High
        printf '%s\n' prompt,completion,label Tide?,Low,False Tide?,High,True >judged.csv
        same "$(tokenize judged.csv --loss sft 2>said)" "$(chat "$ASK" "$SAID" | tokenize -)"
        grep -q '1 row with a false label' said
    done
}

test_reasoning_in_every_spelling() {
    use_thinking_template
    {
        chat "$ASK" "$(with "$SAID" '{thinking: "Full moon"}')"
        chat "$ASK" "$(with "$SAID" '{content: "<think>\nFull moon\n</think>\n\nHigh"}')"
        chat "$ASK" "$(with "$SAID" '{content: [{type: "thinking", thinking: "Full moon"}, {type: "text", text: "High"}]}')"
        echo '{"prompt": "Tide?", "completion": "◁think▷Full moon◁/think▷High"}'
        echo '{"question": "Tide?", "reasoning_content": "Full moon", "answer": "High"}'
    } | alike "$(chat "$ASK" "$(with "$SAID" '{reasoning_content: "Full moon"}')")"
    for MODEL in "${MODELS[@]}"; do tokenize rows.jsonl --show | grep '⟦.*Full moon.*High'; done
    tokenize - --show --markup text <<<'{"prompt": "a", "completion": "<think>b</think>c"}' | grep -F '⟦<think>b</think>c'
    rm thinker/chat_template.jinja # a base model is taught the tags
    tokenize - --show <<<'{"prompt": "a", "completion": "<think>b</think>c"}' | grep -F '⟦<think>b</think>c'
}

test_calls_in_every_spelling() {
    local call='{name: "tide", arguments: {port: "Hull"}}'
    jq -nc --argjson ask "$ASK" --argjson reply "$SAID" "$call"' as $call | ($call | tojson) as $json | (
        [{role: "assistant", content: "<tool_call>\n\($json)\n</tool_call>"}, {role: "tool", content: "<tool_response>7</tool_response>"}],
        [{role: "assistant", content: "<tool_call>\($json)</tool_call>"}, {role: "user", content: "<tool_response>\n7\n</tool_response>"}],
        [{role: "tool_call", content: $json}, {role: "tool_response", content: "7"}],
        [{role: "assistant", content: null, function_call: ($call | .arguments |= tojson)}, {role: "function", name: "tide", content: "7"}])
        | {messages: [$ask, .[], $reply]}' |
        alike "$(chat "$ASK" "$(jq -nc "{role: \"assistant\", tool_calls: [$call]}")" '{"role": "tool", "content": "7"}' "$SAID")"
    jq -nc "$call"' | tojson as $json | {messages: (
        [{role: "assistant", content: "Wait\n<tool_call>\($json)</tool_call>\n<tool_call>\($json)</tool_call>"},
         {role: "tool", content: "<tool_response>7</tool_response>\n<tool_response>8</tool_response>"}],
        [{role: "assistant", content: "Wait"}, ({role: "tool_call", content: $json} | ., .), {role: "tool", content: ("7", "8")}])}' |
        alike "$(jq -nc "{messages: [{role: \"assistant\", content: \"Wait\", tool_calls: [$call, $call]}, {role: \"tool\", content: (\"7\", \"8\")}]}")"
}

tool_row() {
    jq -nc "{tools: [{name: \"tide\", parameters: {properties: $1}}], messages: [$ASK,
        {role: \"assistant\", tool_calls: [{name: \"tide\", arguments: $2}]}]}"
}

test_padding_goes_and_declared_nulls_stay() {
    local declared='port: {type: "string"}, day: {type: ["integer", "null"], default: null}'
    tool_row "{$declared, ship: null}" '{port: "Hull", day: null, ship: null}' |
        alike "$(tool_row "{$declared}" '{port: "Hull", day: null}')"
    tokenize rows.jsonl --show >shown
    grep -q '"default":null' shown
    grep -q 'key="day" type="null"' shown
    same "$(grep -c ship shown)" 0
}

test_parquet_arrow_and_saved_folders() {
    use_pyarrow
    { tool_row '{port: {type: "string"}}' '{port: "Hull"}' && tool_row '{berth: {type: "integer"}}' '{berth: 42}'; } >rows.jsonl
    for depth in 6 6.5; do tool_row '{depth: {type: "number"}}' "{depth: $depth}"; done >>rows.jsonl
    mkdir saved
    python3 - <<'EOF'
import json, pyarrow as pa, pyarrow.parquet as pq
table = pa.Table.from_pylist([json.loads(line) for line in open("rows.jsonl")])
pq.write_table(table, "rows.parquet", row_group_size=1)
for write, name in (pa.ipc.new_file, "rows.feather"), (pa.ipc.new_stream, "saved/data-0.arrow"):
    with write(name, table.schema) as writer:
        writer.write(table)
pq.write_table(pa.table({"text": ["a", None], "weight": [1, -2]}), "bad.parquet")
pq.write_table(pa.table({"text": [" " * 30_000_000]}), "bomb.parquet", compression="zstd")
repeated = pa.DictionaryArray.from_arrays([0] * 500, ["tide " * 1_000_000])
pq.write_table(pa.table({"note": repeated}), "repeats.parquet", compression="zstd", store_schema=False)
EOF
    echo '{"_data_files": [{"filename": "data-0.arrow"}]}' >saved/state.json
    cp saved/data-0.arrow saved/cache-1f.arrow
    for MODEL in "${MODELS[@]}"; do
        tokenize rows.jsonl >expected
        tokenize rows.parquet rows.feather saved | cmp - <(cat expected expected expected)
    done
    echo '{}' >saved/dataset_info.json && truncate -s 9 saved/state.json
    refused 2 'saved/state.json, line 1.*restore' tokenize saved
    tokenize rows.parquet --show | grep -F '{"berth": 42}'
    refused 2 "bad.parquet, row 2: field 'weight'" tokenize bad.parquet
    refused 2 'bomb.parquet expands to over 200 times' tokenize bomb.parquet
    (use_optimised_build && ulimit -d 2000000 && refused 2 'repeats.parquet expands to over' tokenize repeats.parquet)
    head -c -20 rows.parquet >cut.parquet
    refused 2 'cut.parquet: it is cut short or damaged' tokenize cut.parquet
    refused 2 'cannot be read from a pipe' tokenize <(cat rows.parquet)
    python3 -m venv --without-pip bare
    XDG_DATA_HOME=$PWD LAZYLORA_PYTHON=$PWD/bare/bin/python refused 2 'install it: .*pip install --target .* pyarrow' tokenize rows.parquet
}

test_what_cannot_be_honoured_is_refused() {
    all_refused <<'EOF'
'mood'.*--ignore-fields@{"messages": [{"role": "assistant", "content": "a", "mood": "calm"}]}
'train' asks to train a user@{"messages": [{"role": "user", "content": "a", "train": true}]}
'passage' may be a part of the prompt@{"question": "a", "passage": "b", "answer": "c"}
'text' may be a part of the prompt@{"instruction": "Shorten", "text": "b", "output": "c"}
'option_a' may be a part of the prompt@{"question": "a", "option_a": "b", "answer": "A"}
'reasoningtrace' may be reasoning@{"question": "a", "reasoningTrace": "b", "answer": "c"}
'use_for_training' may say what is trained@{"prompt": "a", "completion": "b", "use_for_training": false}
--columns 'prompt=text,completion=label'@{"text": "a", "label": "calm"}
--columns messages=turns@{"id": 1, "a": 2, "b": 3, "turns": [{"role": "user", "content": "a"}]}
already been through a chat template@{"prompt": "a", "completion": "<|im_start|>assistant\nHigh<|im_end|>"}
a chat format's own@{"prompt": "a", "completion": "<|open|>response<|sep|>High"}
'complex_cot' may be reasoning@{"question": "a", "Complex_CoT": "b", "answer": "c"}
'loss' may say what is trained@{"prompt": "a", "completion": "b", "loss": 0.5}
'sample_weight' must be 0, or a number@{"prompt": "a", "completion": "b", "sample_weight": "0,5"}
'label' is a label@{"prompt": "a", "completion": "b", "label": 0}
preference pair.*completion=chosen@{"prompt": "a", "chosen_answer": "b", "rejected_answer": "c"}
already been through a chat template.*'messages'@{"text": "<|im_start|>user\nTide?<|im_end|>\n<|im_start|>assistant\nHigh<|im_end|>"}
already been through a chat template@{"prompt": "[BOS]<|open|>message role=\"user\"<|sep|>Tide?", "completion": "High"}
<think> never closes@{"prompt": "a", "completion": "<think>b"}
<tool_call> block: not valid JSON@{"prompt": "a", "completion": "<tool_call>tide()</tool_call>"}
the prompt in message 1 is empty@{"prompt": "", "completion": "b"}
the answer in message 2 is empty@{"instruction": "a", "output": null}
already shifted@{"input_ids": [4, 5, 6], "labels": [5, 6, -100]}
already shifted@{"input_ids": [4, 5, 6], "labels": [-100, 6, 7]}
EOF
    printf '%s\n' messages "\"[{'role': 'assistant', 'content': 'a'}]\"" >literal.csv
    for MODEL in "${MODELS[@]}"; do refused 2 'line 2: .*Python literal.*json.dumps' tokenize literal.csv; done
}

test_each_remedy_gives_the_right_row() {
    local clean
    clean=$(chat "$ASK" "$SAID")
    with "$(chat "$ASK" "$(with "$SAID" '{Mood: "calm"}')")" '{reward: 3}' | alike "$clean" --ignore-fields mood,reward
    lazylora split --model "$MODEL" --data rows.jsonl <(echo "${clean/Tide/Wind}") --ignore-fields mood,reward --out sets
    tokenize sets/train.jsonl sets/heldout.jsonl | grep -xF "$(tokenize - <<<"$clean")"
    alike "$clean" --columns completion=chosen <<'EOF'
{"prompt": "Tide?", "chosen": "High", "rejected": "Low"}
{"conversations": [{"from": "human", "value": "Tide?"}], "chosen": {"from": "gpt", "value": "High"}, "rejected": {"from": "gpt", "value": "Low"}}
EOF
    echo "{\"prompt\": \"Tide?\", \"chosen\": [$ASK, $SAID], \"rejected\": [$ASK]}" | alike "$clean" --columns messages=chosen
    refused 2 'a prompt of its own' tokenize rows.jsonl --columns completion=chosen
    alike "$clean" --columns prompt=text,completion=label <<<'{"text": "Tide?", "label": "High"}'
    refused 2 "no column 'rules'" tokenize - --columns system=rules <<<"$clean"
}

test_half_a_surrogate_pair_is_replaced_and_counted() {
    alike '{"text": "a\ufffd \ud83d\ude00 \\ud83d \ufffd"}' <<<'{"text": "a\ud83d \ud83d\ude00 \\ud83d \ude00"}' 2>said
    grep -q '1 row with half a surrogate pair' said
}

test_show_tells_a_control_token_from_its_spelling() {
    same "$(tokenize - --show <<<'{"text": "Aye [EOS] [sic]"}' | sed -n 2p)" '[BOS]⟦Aye ⟨text [EOS]⟩ [sic][EOS]⟧'
    MODEL=${MODELS[1]}
    tokenize - --show <<<'{"prompt": "a", "completion": "b<|im_end|>"}' | grep -F '⟦b⟨text <|im_end|>⟩<|im_end|>⟧'
}

run_tests
