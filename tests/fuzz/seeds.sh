#!/usr/bin/env bash
# Makes each fuzzer's first inputs and its dictionary from the samples: seeds.sh BUILD OUT
set -euo pipefail
PATH=$(realpath "$1")/bin:$PATH
out=$2
ODD=tests/oracle/cases/odd RUN=tests/samples/run-v1 TRACE=tests/samples/trace-v1
DEMO=pipelines/demo/model SEEDS=tests/fuzz/seeds
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# seed FUZZER/NAME FILE...: the files as the parts of one input.
seed() {
    mkdir -p "$out/${1%/*}"
    {
        cat "$2"
        for part in "${@:3}"; do printf '\n~~~\n' && cat "$part"; done
    } >"$out/$1"
}

text() { printf %b "$1"; }
header_bytes() { od -An -tu8 -N8 "$1" | tr -d ' '; }
header_of() { head -c $((8 + $(header_bytes "$1"))) "$1" | tail -c +9; }
data_of() { tail -c +$((9 + $(header_bytes "$1"))) "$1"; }

# Several headers as one, of the tensors whose names match, laid end to end.
join_headers() {
    jq -cjs --arg wanted "$1" 'add | del(.__metadata__) | to_entries | map(select(.key | test($wanted)))
        | [foreach .[] as $tensor (0; . + ($tensor.value.data_offsets | .[1] - .[0]);
            . as $stop | $tensor | .value.data_offsets |= [$stop - .[1] + .[0], $stop])]
        | from_entries'
}

safetensors_seeds() {
    local file=tests/samples/checkpoint/adapter_model.safetensors
    seed safetensors/whole "$file"
    seed safetensors/adapter <(header_of "$file") <(data_of "$file")
    seed safetensors/types "$SEEDS/types.json" <(head -c 64 "$file")
}

config_seeds() {
    local name shard
    for name in small kimi_linear odd; do
        seed "config/$name" <(jq -c . "tests/oracle/cases/$name/model/config.json")
    done
    for shard in tests/families/*/model/model.safetensors; do
        name=${shard%/model/*}
        seed "config/${name##*/}" <(jq -c . "${shard%/*}/config.json") <(header_of "$shard")
    done
    for name in qwen3 qwen3_moe qwen3_next mixtral glm4_moe glm_moe_dsa deepseek_v32 kimi_k2; do
        seed "config/$name" <(jq -cs --arg name $name 'map(.text_config // .) | add | .model_type = $name' \
            tests/families/{qwen3_5_moe,olmoe,deepseek_v3}/model/config.json)
    done
    lazylora trunk --model $ODD/model --out "$work/trunk" >/dev/null
    for shard in "$ODD"/model/*.safetensors; do header_of "$shard"; done | join_headers . >"$work/shard"
    seed config/model <(jq -c . $ODD/model/config.json) "$work/shard" \
        <(jq -c '.weight_map |= with_entries(select(.key | test("norm")))' $ODD/model/*.index.json) \
        <(header_of "$work"/trunk/*.safetensors | jq -c '.__metadata__.model_fingerprint = "0" * 16')
}

# The special tokens of a tokenizer's config, moved to follow 320 ordinary ones.
specials_of() { jq -c '{added_tokens_decoder} | .[] |= with_entries(.key |= "\(tonumber - 2048 + 320)")' "$1"; }

tokenizer_seeds() {
    head -n 320 $DEMO/tiktoken.model >"$work/ranks"
    seed tokenizer/k3 "$work/ranks" <(specials_of $DEMO/tokenizer_config.json) <(head -n 3 $SEEDS/rows.jsonl)
    local own=tests/families/tokenizer name
    for name in several flags; do
        seed "tokenizer/$name" <(jq -c --arg name $name '. * (inputs | select(.name == $name).patch)' \
            $own/tokenizer.json tests/families/text/variants.jsonl) $own/tokenizer_config.json \
            <(jq -r .text tests/families/text/texts.jsonl)
    done
    seed tokenizer/linear "$work/ranks" <(specials_of $SEEDS/linear_specials.json) <(printf 'the%.0s' {1..60})
}

templates_seeds() {
    local kind reply='{"rows": [{"text": "<|im_start|>a <|im_end|> <think> été</think> b<|im_end|>\\n",
        "quoted": [14, 24], "trained": [25, 58]}], "left_out": "reasoning", "thinking_off": true}'
    for kind in 0 1 2; do
        seed "templates/rows-$kind" <(text "${kind}00001") <(text "$reply") <(text 'a b') /dev/null <(text x) <(text y)
    done
    seed templates/named <(text 011110) <(text '{"error": "no"}') <(text a) \
        <(text '{"chat_template": [{"name": "default", "template": "x"}, {"name": "tool_use", "template": "y"}]}')
    seed templates/base <(text 000010) /dev/null <(text 'a <|im_end|>')
}

datasets_seeds() {
    local number=0 row table='sep=;\r\nTitle\r\nprompt;completion\r\n"a ""b""\nc"; d\r\n\r\ne;f\r\n'
    while read -r row; do
        seed "datasets/k3-$((++number))" <(text 1000000000) <(echo "$row")
        seed "datasets/linear-$number" <(text 0210112000) <(echo "$row")
    done <$SEEDS/rows.jsonl
    seed datasets/array <(text 0301010000) <(head -n 3 $SEEDS/rows.jsonl | jq -s .)
    seed datasets/remarks <(text 1000010000) <(text '// a\n# b\n{"text":\n "c"}\n{bad}\n')
    seed datasets/gzip <(text 0000000000) <(head -n 3 $SEEDS/rows.jsonl | gzip -n)
    seed datasets/markup <(text 1000000000) <(jq -nc '{messages: [{role: "user", content: "a"},
        {role: "assistant", content: "<think>b</think><tool_call>{\"name\": \"f\"}</tool_call>"},
        {role: "tool", content: "<tool_response>c</tool_response>"}], loss_mask: [0, 1, 0], id: 1}')
    seed datasets/frame <(text 0000000000) <(text '{"text": {"0": "a", "1": NaN}}')
    seed datasets/table <(text 2000010000) <(text "$table")
    seed datasets/utf-16 <(text 0200000000) <(text "$table" | iconv -t UTF-16)
    seed datasets/columns <(text 3000000011) <(text 'in\tout\n\xfe\xf0\tb\n')
    seed datasets/cells <(text 2000000000) <(text 'input_ids,labels\n"[1, 2]","[-100, 2]"\n')
    seed datasets/text <(text 0211000000) <(text 'One, two.\n\nThree 四 five.\n')
    seed datasets/prompts <(text 50001) <(text 'Hello\r\n\r\n  {a, b\n')
    seed datasets/ids <(text 51) <(text '1, 2,3')
    seed datasets/folder <(text 60) <(text 'en/train-0.jsonl\nen/test.csv\nREADME.md\nb/train_sft.json.gz\nsaved/a') \
        <(text en:train) <(text '{"_data_files": [{"filename": "a.arrow"}]}')
    for number in 1 2; do seed "datasets/tokens-$number" <(text 40) "tests/samples/tokens-v$number.bin"; done
}

flags_seeds() {
    seed flags/by-hand <(text 0) $SEEDS/flags.yaml
    seed flags/written <(text 0) <(sed 's|^model: .*|model: .|' tests/samples/config-v1.yaml)
    seed flags/experts <(text 1) <(text '# two\r\nsome=1:0,7+2-4:1-3\r\n5:2\n')
    seed flags/protocol <(text 2) <(jq -nc '{format: 1, note: "a", settings: {"max-length": 64, "skip-bad-rows": true}, criteria: [
        {name: "b", data: "c.txt", metric: "bits_per_byte", falls_by: "3%", in_training_at_most: "1 %"},
        {data: "/d", metric: "loss", rises_at_most: 0.1, secondary: true}]}')
}

runs_seeds() {
    local run=$work/paired
    jq -n --arg data "$PWD/tests/families/granitemoe/data.jsonl" \
        '{criteria: [{$data, metric: "loss", rises_at_most: 9}]}' >"$work/protocol"
    lazylora train --model tests/families/granitemoe/model --{,eval-}data=tests/power/pairs.jsonl --allow-overlap \
        --eval-every 1 --steps 2 --rank 1 --protocol "$work/protocol" --run "$run" &>/dev/null
    lazylora eval --run "$run" --protocol "$work/protocol" &>/dev/null
    seed runs/paired <(jq -c . "$run/run.json") "$run"/{status.json,metrics.jsonl,eval.jsonl,best/best.json} \
        <(head -n 2 "$run/logs/gradients.jsonl") <(tail -n 3 "$run/logs/timeline.jsonl") \
        <(text '{"kind": "warning", "text": "a", "time": 1}\n') <(text 'it broke\n') "$run"/evaluations/*.json
    lazylora generate --model $DEMO --prompt a --max-tokens 2 --log "$work/log" &>/dev/null
    seed runs/log "$work/log"
    seed runs/differences <(text 'layer  variable  a\n0  b 1e-3 2e-4\nPassed: 1 checks agree \n')
    seed runs/cosines <(text 'layer    cosine  length \n0 0.99 1.0\n{"passed":true}\n')
    seed runs/released <(jq -c . $RUN/run.json) /dev/null $RUN/metrics.jsonl
}

traces_seeds() {
    local number files=("$TRACE/trace.bin" "$TRACE/trace.json")
    jq -c '.ids = [1, 2, 3, 1, 2, 3] | .sequence_lengths = [2, 4] | .token_norms["3"][1] = 900
        | .text = "a cat"' $TRACE/trace.json >"$work/manifest"
    seed traces/one <(text 000) "${files[@]}"
    seed traces/two <(text 001) $TRACE/trace.bin "$work/manifest" /dev/null "${files[@]}"
    for number in 0 1 2; do
        seed "traces/corpus-$number" <(text "000$number$((number * 3 % 4))") "$TRACE"-corpus/trace.{bin,json} /dev/null \
            "$TRACE"-corpus/{trace.{bin,json},tokens.safetensors}
    done
    seed traces/keep <(text 0003) "${files[@]}" /dev/null /dev/null /dev/null /dev/null <(text 90,75%)
    seed traces/copy <(text 101) "${files[@]}" $TRACE/SHA256SUMS
    seed traces/scrub <(text 101) $TRACE/trace.bin <(sed 's/0.003/NaN/' "$work/manifest")
    seed traces/requests <(text 210) <(for number in 1 4 1 5 2 0 2 9 1 4 1 5 1 2 1 3 2 0 2 9 2 7 2 8; do
        text "\\x0$number\\0\\0\\0"
    done)
}

checkpoints_seeds() {
    local step=$RUN/checkpoints/step-000002 format
    local file=$step/adapter_model.safetensors
    jq -c '{format, command, scratch, settings: {}, model: {shape: .model.shape}, adapters}' \
        $RUN/run.json >"$work/run"
    seed checkpoints/run <(text 0) "$work/run" $step/adapter_config.json <(header_of $file) \
        <(data_of $file) $step/optimizer.state
    seed checkpoints/sealed <(text 0) "$work/run" $step/adapter_config.json <(header_of $file | jq -c '.__metadata__ +=
        {lazylora_adapter: "1", lazylora_step: "2", lazylora_tensors_checksum: "0", lazylora_settings_checksum: "0"}') <(data_of $file)
    header_of $ODD/adapter/*.safetensors | join_headers 'layers\.1\..*(w2|q_a_proj)' >"$work/stacked"
    jq 'with_entries(if .key | test("w2") then range(5) as $expert | .key |= sub("w2"; "\($expert).w2")
        | .value.shape |= .[1:] | .value.data_offsets = [0, 4 * .value.shape[0] * .value.shape[1]]
        else . end)' "$work/stacked" | join_headers . >"$work/numbered"
    for format in stacked numbered; do
        seed "checkpoints/$format" <(text 0) "$work/run" <(text '{"r": 3, "lora_alpha": 5}') "$work/$format"
    done
}

# Each line of these files but the first is a message.
messages_seeds() {
    local path line count
    for path in "$SEEDS"/messages/*.txt; do
        rm -f "$work"/message-* && count=10
        while read -r line; do
            protoc -Iproto --encode=lazylora.Message stages.proto <<<"$line" >"$work/message-$count"
            count=$((count + 1))
        done < <(tail -n +2 "$path")
        seed "messages/$(basename "$path" .txt)" <(text "$(head -n 1 "$path")0") "$work"/message-*
    done
    seed messages/trace <(text 41) "$work"/message-{10..23} "$work/message-25"
}

# The words that the parser's source mentions.
dictionary() {
    grep -rhoE --include='*.c' '"[][A-Za-z0-9_.|<>=/-]{2,40}"' "${@:2}" | sort -u >"$out/$1.dictionary"
}

for fuzzer in safetensors config tokenizer templates datasets flags traces runs checkpoints messages; do "${fuzzer}_seeds"; done
dictionary safetensors proto/{formats/safetensors,model/dtype}.c reader/checkpoint/shard.c
dictionary config reader/checkpoint proto/model
dictionary tokenizer reader/{tokenizer,chat}
dictionary templates reader/chat/template.c
printf '"%s"\n' '<|im_end|>' '<think>' '</think>' 'e\xcc\x81' >>"$out/templates.dictionary"
dictionary datasets reader/{text,chat,dataset}
dictionary flags pipelines/evaluate/protocol.c
sed -n 's/^FLAG([A-Z_]*, \([a-z_]*\),.*/"\\x0a\1: "/p' proto/run/settings.def >>"$out/flags.dictionary"
dictionary runs tracer/{run,report}
dictionary traces tracer/routing/{format,analysis}
dictionary checkpoints optim/adapter proto/{model/{dtype,tensors,adapter_spec},run/job}.c
dictionary messages tracer/live
