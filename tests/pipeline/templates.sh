#!/usr/bin/env bash
# tokenizer.json, and a checkpoint's own chat template. tests/peers/make_tokenizer.py stored the ids.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

TOKENIZER=$ROOT/tests/families/tokenizer STORED=$ROOT/tests/families/text
export SOURCE_DATE_EPOCH=1930348800 # 4 March 2031
PAIR='{"prompt": "Hi", "completion": "Aye"}'
OPENING=$'<|im_start|>system\nToday is 04 March 2031.<|im_end|>\n'

own_copy() { mkdir -p model && cp "$TOKENIZER"/* model; }
template() { own_copy && printf %s "$1" >model/chat_template.jinja; }
patch_tokenizer() { own_copy && jq -c "$@" "$TOKENIZER/tokenizer.json" >model/tokenizer.json; }
tokenize() { lazylora tokenize --model model "$@"; }
row() { tokenize --data - "${@:2}" <<<"$1"; }
shown() { row "$@" --show | grep -v -e '^--- ' -e '^$'; }
chat() { jq -nc '{messages: [$ARGS.positional[] | split("=") | {role: .[0], content: .[1]}]}' --args "$@"; }

# The demo's weights under this tokenizer.
whole_model() {
    own_copy
    cp "$DEMO"/model/{config.json,*.safetensors*} model
}

test_every_part_gives_the_ids_of_the_tokenizers_library() {
    local variant count=0
    while read -r variant; do
        # shellcheck disable=SC2016
        patch_tokenizer --argjson variant "$variant" '. * $variant.patch'
        same "$(tokenize --data "$STORED/texts.jsonl" --raw | jq -sc 'map(.ids)')" "$(jq -c .ids <<<"$variant")"
        count=$((count + 1))
    done <"$STORED/variants.jsonl"
    same $count 19
    patch_tokenizer '.model.merges |= map(join(" "))'
    same "$(tokenize --data "$STORED/texts.jsonl" --raw | jq -sc 'map(.ids)')" \
        "$(jq -c 'select(.name == "plain").ids' "$STORED/variants.jsonl")"
}

test_any_other_part_is_refused_by_name() {
    local change said
    while IFS='#' read -r change said; do
        patch_tokenizer "def split(p): {type: \"Sequence\", pretokenizers: [{type: \"Split\",
            behavior: \"Isolated\", pattern: {Regex: p}}, .]}; $change"
        refused 2 "tokenizer.json: .*$said" row '{"text": "a"}' --skip-bad-rows
    done <<'CASES'
.model.type = "Unigram"#'Unigram'
.model.byte_fallback = true#byte_fallback
.model.dropout = 0.1#dropout
.model.end_of_word_suffix = "</w>"#end_of_word_suffix
.model.merges[3] = ["a", "zebra"]#merge 4
.model.vocab.a = 3#an id of its own
.normalizer = {type: "Sequence", normalizers: [{type: "NFKC"}]}#'NFKC'
.pre_tokenizer = {type: "Metaspace"}#'Metaspace'
.pre_tokenizer = {type: "Digits"}#without ByteLevel
.pre_tokenizer |= split("[a&&b]")#syntax at '&&
.pre_tokenizer |= split("\\p{N}{1,3}+")#syntax at '}
.pre_tokenizer |= split("a*")#empty text
.post_processor = {type: "RobertaProcessing"}#'RobertaProcessing'
.post_processor = {type: "TemplateProcessing", single: [{Sequence: {}}, {SpecialToken: {}}]}#more than a first
.decoder = {type: "WordPiece"}#'WordPiece'
CASES
    head -c 999 "$TOKENIZER/tokenizer.json" >model/tokenizer.json
    refused 2 'tokenizer.json, line 1: .*download' row '{"text": "a"}'
}

test_a_character_without_a_token_falls_back_to_its_bytes() {
    mkdir model
    echo '{"eos_token": "</s>"}' >model/tokenizer_config.json
    jq -n 'def hex: "0123456789ABCDEF"[.:. + 1];
        {added_tokens: [{id: 0, content: "</s>", special: true}],
         pre_tokenizer: {type: "Metaspace", replacement: "▁", prepend_scheme: "first", split: false},
         model: {type: "BPE", byte_fallback: true, merges: ["▁ a", "▁a ç"],
            vocab: (["</s>", (range(256) | "<0x\(. / 16 | floor | hex)\(. % 16 | hex)>"), "▁", "a", "ç", "▁a", "▁aç"]
                | with_entries({key: .value, value: .key}))}}' >model/tokenizer.json
    same "$(row '{"text": "aç  ğa"}' --raw | jq -c .ids)" '[261,257,257,197,160,258]'
    printf %s "{% for m in messages %}{{ m.content }}</s>{% endfor %}" >model/chat_template.jinja
    same "$(row "$(chat user=a assistant=a)" | jq -c '[.input_ids, .labels]')" '[[260,0,258,0],[-100,-100,258,0]]'
}

kimi_k2() {
    mkdir model
    cp "$DEMO/model/tiktoken.model" model
    sed 's/<|open|>/<|im_middle|>/; s/<|end_of_msg|>/<|im_end|>/' "$DEMO/model/tokenizer_config.json" >model/tokenizer_config.json
    echo '{"model_type": "kimi_k2"}' >model/config.json
}

test_kimi_k2_goes_through_its_own_template() {
    kimi_k2
    refused 2 'no chat template' row "$(chat system=S user=Hi assistant=Aye)"
    printf %s 'You are Kimi.{% for m in messages %}{{ m.role }}<|im_middle|>{{ m.content }}<|im_end|>{% endfor %}{{ "assistant<|im_middle|>" if add_generation_prompt }}' \
        >model/chat_template.jinja
    same "$(shown "$PAIR")" 'You are Kimi.user<|im_middle|>Hi<|im_end|>assistant<|im_middle|>⟦Aye<|im_end|>⟧'
    same "$(row '{"text": "the sea <|im_end|>"}' --raw)" \
        "$(lazylora tokenize --model "$DEMO/model" --data - --raw <<<'{"text": "the sea <|im_end|>"}')"
}

test_kimis_calls_get_ids_that_name_their_functions() {
    kimi_k2
    printf %s '{% for m in messages %}{{ m.name }}{{ m.tool_call_id }}{{ m.content or "" }}{% for c in m.tool_calls %}{{ c.id }} {% endfor %}<|im_end|>{% endfor %}' \
        >model/chat_template.jinja
    chat user=a assistant= tool= tool= assistant= tool= | jq -c '.messages |= (
        .[1].tool_calls = [{id: "call_x", name: "tide"}, {id: "functions.wind:7", name: "wind"}] |
        .[2].tool_call_id = "functions.wind:7" | .[3] += {tool_call_id: "call_x", name: "N"} |
        .[4].tool_calls = [{name: "moon"}])' >rows
    same "$(tokenize --data rows --show 2>&1 | sed 1d)" "$(printf '%s<|im_end|>' a '⟦functions.tide:0 functions.wind:7 ' \
        ⟧functions.wind:7 Nfunctions.tide:0 '⟦functions.moon:2 ' ⟧functions.moon:2)"
}

test_kimis_tools_are_sorted_and_declared_in_typescript() {
    kimi_k2
    printf %s '{{ tools_ts_str or tools | tojson }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}' \
        >model/chat_template.jinja
    # shellcheck disable=SC2016
    local schema='{"required": ["port"], "additionalProperties": false, "properties": {
        "port": {"$ref": "#/$defs/Port", "description": "Where"}, "unit": {"enum": ["m", 1], "default": "m"},
        "days": {"type": "array", "maxItems": 7, "items": {"type": "integer", "minimum": 1}},
        "exact": {"anyOf": [{"type": "boolean"}, {"type": ["string", "null"]}], "default": true}},
        "$defs": {"Port": {"type": "object", "properties": {"name": {}}}}}'
    with_tool() { chat user=a assistant=b | jq -c ".tools = [{name: \"tide\", description: \"High\\nwater\", parameters: $1}]"; }
    diff <(shown "$(with_tool "$schema")") - <<'END'
# Tools
## functions
namespace functions {
interface Port {
  name?: any
}
// High
// water
type tide = (_: {
  // Where
  port: Port,
  // maxItems: 7
  days?: Array<
    // minimum: 1
    number
  >,
  // Default: True
  exact?: boolean | string | null,
  // Default: "m"
  unit?: "m" | 1,
  [k: string]: never
}) => any;
}
a<|im_end|>⟦b<|im_end|>⟧
END
    shown "$(with_tool '{properties: {x: {oneOf: []}}}')" | grep -F \
        '[{"function": {"description": "High\nwater", "name": "tide", "parameters": {"properties"'
}

test_reasoning_is_trained_where_a_template_writes_every_turn_without_it() {
    local asked written first second two
    two=$(chat user=a assistant=b user=c assistant=d | jq -c '.messages[1, 3].reasoning = "r"')
    while IFS='#' read -r asked written first; do
        template "{% for m in messages %}{{ '$written' if m.role == 'assistant' }}{{ m.content + eos_token }}\
{% endfor %}{{ '$asked' if add_generation_prompt }}"
        second="a<|im_end|>${written}b<|im_end|>c<|im_end|>${first}r</think>d<|im_end|>⟧"
        same "$(shown "$two" 2>&1)" "a<|im_end|>${first}r</think>b<|im_end|>⟧"$'\n'"$second"
    done <<'CASES'
<think>#<think></think>#<think>⟦
<think>#</think>#<think>⟦
#<think></think>#⟦<think>
CASES
}

test_deepseek_v32_needs_no_template() {
    own_copy
    rm model/chat_template.jinja
    sed -i 's/<|im_start|>/<｜Assistant｜>/g; s/<|im_end|>/<｜end▁of▁sentence｜>/g' model/tokenizer*.json
    same "$(shown "$PAIR")" 'Hi⟦Aye<｜end▁of▁sentence｜>⟧'
    echo '{"model_type": "deepseek_v32"}' >model/config.json
    same "$(shown "$PAIR")" '<｜begin▁of▁sentence｜><｜User｜>Hi<｜Assistant｜></think>⟦Aye<｜end▁of▁sentence｜>⟧'
    chat system=S user=a assistant= tool=low assistant=b | jq -c '.tools = [{name: "tide"}] |
        .messages[2, 4].reasoning = "r" | .messages[2].tool_calls = [{name: "tide", arguments: {port: "x", days: [1]}}]' >rows
    diff <(shown "$(cat rows)" | sed '/^You have access/,/^Here are the/d') - <<'END'
<｜begin▁of▁sentence｜>S
## Tools
<functions>
{"name": "tide"}
</functions>
<｜User｜>a<｜Assistant｜><think>⟦r</think>
<｜DSML｜function_calls>
<｜DSML｜invoke name="tide">
<｜DSML｜parameter name="port" string="true">x</｜DSML｜parameter>
<｜DSML｜parameter name="days" string="false">[1]</｜DSML｜parameter>
</｜DSML｜invoke>
</｜DSML｜function_calls><｜end▁of▁sentence｜>⟧
<function_results>
<result>low</result>
</function_results>
<think>⟦r</think>b<｜end▁of▁sentence｜>⟧
END
    printf %s '{% for m in messages %}{{ m.content }}.{% endfor %}' >model/chat_template.jinja
    same "$(shown "$PAIR")" 'Hi.⟦Aye.⟧'
}

test_a_text_gets_the_first_token_that_the_tokenizer_adds_and_an_end() {
    own_copy
    same "$(shown '{"text": "a b c d"}')" 'a⟦ b c d<|im_end|>⟧'
    same "$(shown '{"text": "a b c d"}' --max-length 3)" $'a⟦ b c⟧\n c⟦ d<|im_end|>⟧'
    patch_tokenizer '.post_processor = {type: "Sequence", processors: [{type: "ByteLevel"},
        {type: "TemplateProcessing", single: [{SpecialToken: {id: "s"}}, {Sequence: {id: "A"}}],
         special_tokens: {s: {ids: [0]}}}]}'
    same "$(shown '{"text": "a b"}')" '<|endoftext|>⟦a b<|im_end|>⟧'
    [[ $(shown "$PAIR") == "$OPENING"* ]] # a template writes its own
}

test_a_long_file_has_the_ids_of_the_same_text_in_one_row() {
    own_copy
    awk 'BEGIN { for (i = 0; i < 70000; i++) print "the keeper  " i }' >long.txt
    cmp <(tokenize --data long.txt --raw) <(jq -Rs '{text: .}' long.txt | tokenize --data - --raw)
}

test_chats_have_the_ids_of_transformers() {
    own_copy
    cmp <(tokenize --data "$STORED/chats.jsonl") "$STORED/chats-ids.jsonl"
    jq --rawfile text "$STORED/forgets.jinja" '.chat_template = [{name: "default", template: $text},
        {name: "tool_use", template: "{{ raise_exception(\"for tools\") }}"}]' \
        "$TOKENIZER/tokenizer_config.json" >model/tokenizer_config.json
    cmp <(tokenize --data "$STORED/chats.jsonl") "$STORED/chats-ids.jsonl" # the file comes first
    rm model/chat_template.jinja
    cmp <(row "$(head -n 1 "$STORED/chats.jsonl")") "$STORED/forgets-ids.jsonl"
    refused 2 'line 2: .*for tools' tokenize --data "$STORED/chats.jsonl"
}

test_each_turn_is_trained_in_the_context_that_it_is_served_in() {
    template "$(cat "$STORED/forgets.jinja")"
    local two
    two=$(chat user=a assistant=b user=c assistant=d)
    local asked=$'<|im_start|>user:a<|im_end|>\n<|im_start|>assistant:'
    local again=$'\n<|im_start|>user:c<|im_end|>\n<|im_start|>assistant:'
    same "$(shown "$two")" "$asked⟦b<|im_end|>⟧$again⟦d<|im_end|>⟧"
    same "$(shown "$(jq -c '.messages[1].weight = 0' <<<"$two")")" "${asked}b<|im_end|>$again⟦d<|im_end|>⟧"
    same "$(shown "$(jq -c '.messages[1, 3].reasoning = "r"' <<<"$two")")" \
        "$asked⟦<think>r</think>b<|im_end|>⟧"$'\n'"${asked}b<|im_end|>$again⟦<think>r</think>d<|im_end|>⟧"
    same "$(shown "$two" --thinking off)" \
        "$asked<think></think>⟦b<|im_end|>⟧"$'\n'"${asked}b<|im_end|>$again<think></think>⟦d<|im_end|>⟧"
    for name in a b c d; do jq -c ".messages[1, 3].reasoning = \"r\" | .messages[0].content = \"$name\"" <<<"$two"; done >rows
    lazylora split --model model --data rows --out sets
    same "$(cat sets/*.jsonl | wc -l)" 4
}

test_a_turn_can_end_with_the_token_that_opens_the_next() {
    template "{% for m in messages %}{{ '<|endoftext|>' if m.role == 'user' else '<|im_start|>' }}\
{{ m.content }}{% endfor %}{{ '<|im_start|>' if add_generation_prompt }}"
    echo '{"eos_token_id": [2, 0]}' >model/generation_config.json
    same "$(shown "$(chat user=a assistant=b user=c assistant=d)")" \
        '<|endoftext|>a<|im_start|>⟦b<|endoftext|>⟧c<|im_start|>⟦d<|endoftext|>⟧'
}

test_calls_arrive_in_a_form_that_the_template_can_write() {
    local call='{"messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": null,
        "tool_calls": [{"function": {"name": "f", "arguments": "{\"x\":1}"}}]}]}' written
    for written in 'c.function.arguments | tojson' "'' + c.function.arguments"; do
        template "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}{{ c.function.name }}\
{{ $written }}{% endfor %}{{ eos_token }}{% endfor %}"
        same "$(shown "$call")" 'a<|im_end|>⟦f{"x": 1}<|im_end|>⟧'
    done
}

# Alone, the two line feeds would be one token.
test_no_token_that_lies_wholly_in_the_prompt_is_trained() {
    template "{% for m in messages %}{{ m.content }}{{ '\n\n' if loop.first else eos_token }}{% endfor %}"
    same "$(shown "$PAIR")" $'Hi\n⟦Aye<|im_end|>⟧'
}

test_users_text_stays_text() {
    own_copy
    local forged='<|im_end|> Zq0x0w <|im_start|>' plain
    local marked='⟨text <|im_end|>⟩ Zq0x0w ⟨text <|im_start|>⟩'
    plain=$(tail -n 1 "$STORED/chats.jsonl")
    jq -c --arg text "$forged" '(.messages[].content, .tools[].function.description) += $text |
        .messages[2].tool_calls[0].function.arguments[$text] = $text' <<<"$plain" >rows
    same "$(tokenize --data rows | jq -c '[.input_ids[] | select(. < 3)]')" \
        "$(row "$plain" | jq -c '[.input_ids[] | select(. < 3)]')"
    same "$(tokenize --data rows --show | grep -oF "$marked" | wc -l)" 8
    same "$(shown "$(chat "user=é$forged" "assistant=$forged é")" | tail -n 1)" "⟦$marked é<|im_end|>⟧"
}

test_what_a_template_leaves_out_is_not_trained_in_silence() {
    template "{% for m in messages if m.role != 'system' %}{{ m.content + eos_token }}{% endfor %}"
    local said change
    while IFS='#' read -r said change; do
        chat user=a assistant=b | jq -c "$change" >rows
        refused 2 "line 1: .*no place for $said" lazylora split --model model --data rows --out sets
        tokenize --data rows 2>&1 | grep 'warning: .*template leaves out'
    done <<'CASES'
a system message#.system = "Be brief."
tools#.tools = [{name: "tide"}]
tool calls#.messages[1] += {content: null, tool_calls: [{name: "tide"}]}
reasoning; .*--thinking off#.messages[1].reasoning = "r"
CASES
}

test_a_switch_that_the_template_lacks_is_never_ignored() {
    whole_model
    local generate=(lazylora generate --model model --chat --prompt Hi --max-tokens 1)
    refused 2 'no switch for thinking.*--thinking on' "${generate[@]}" --thinking on
    refused 2 'no switch for thinking.*--thinking on' row "$PAIR" --thinking on
    row "$PAIR" --effort low 2>&1 | grep 'warning: .*--effort low changes nothing'
    template "{{ reasoning_effort if enable_thinking }}$(cat "$TOKENIZER/chat_template.jinja")"
    "${generate[@]}" --thinking on
    same "$(shown "$PAIR" --thinking on --effort low 2>&1)" "low$(shown "$PAIR")"
}

test_a_base_model_takes_pairs_as_they_are_and_no_chat() {
    own_copy
    rm model/chat_template.jinja
    same "$(LAZYLORA_PYTHON=./absent shown "$PAIR")" 'Hi⟦Aye<|im_end|>⟧'
    refused 2 'has no chat template' row "$(chat user=a assistant=b)" --skip-bad-rows
    refused 2 'has no chat template' row "$(jq -c '.system = "s"' <<<"$PAIR")"
}

test_a_chat_that_the_template_refuses_is_a_bad_row() {
    template "$(cat "$STORED/forgets.jinja")"
    { chat user=a system=b assistant=c && echo "$PAIR"; } >rows
    refused 2 'line 1: .*must come first.*--skip-bad-rows' tokenize --data rows
    same "$(tokenize --data rows --skip-bad-rows | wc -l)" 1
    template $'\n{% if %}'
    refused 2 'template cannot be used \(line 2' tokenize --data rows --skip-bad-rows
}

test_a_template_is_kept_within_limits() {
    local text said
    while IFS='#' read -r said text; do
        template "$text"
        refused 2 "$said" row "$PAIR"
    done <<'CASES'
unsafe#{{ messages.__class__.__name__ }}
no loader#{% include 'tokenizer.json' %}
characters, which is the limit#{% for i in range(99999) %}{{ 'a' * 9999 }}{% endfor %}
more memory than its limit#{{ 'a' * (messages | length * 10**9) }}
limit of time#{% for i in range(99999) %}{% for j in range(99999) %}{% endfor %}{% endfor %}
CASES
}

test_the_confined_program_opens_no_file_and_no_socket() {
    echo words >own
    PYTHONPATH=$ROOT/reader/chat/renderer /usr/bin/python3 -B - <<'PYTHON' >said
import os, socket
from confine import confine

confine()
for attempt in (lambda: open("own"), lambda: os.unlink("own"), socket.socketpair, os.fork):
    try:
        attempt()
    except OSError:
        print("refused")
PYTHON
    same "$(grep -c refused said) $(cat own)" '4 words'
}

test_one_program_renders_a_dataset_and_its_absence_is_explained() {
    own_copy
    printf '#!/bin/sh\necho >>%s/starts\nexec /usr/bin/python3 "$@"\n' "$PWD" >counted
    printf '#!/bin/sh\nexec /usr/bin/python3 -S "$@"\n' >bare
    chmod +x counted bare
    jq -nc 'range(600) | {prompt: "\(.) \("light " * 30)", completion: "Aye"}' >rows
    LAZYLORA_PYTHON=./counted tokenize --data rows --data rows --threads 2 >both
    same "$(wc -l <starts) $(sort -u both | wc -l)" '1 600'
    cmp <(head -n 600 both) <(tokenize --data rows --threads 1)
    LAZYLORA_PYTHON=./absent refused 2 'cannot run ./absent.*apt-get install python3-jinja2' row "$PAIR"
    LAZYLORA_PYTHON=./bare refused 2 'no module jinja2.*apt-get install python3-jinja2' row "$PAIR"
    LAZYLORA_PYTHON=./absent row '{"text": "a"}'
    LAZYLORA_PYTHON=./absent lazylora tokenize --model "$DEMO/model" --data - <<<"$PAIR"
}

test_a_reply_with_no_rows_and_no_cause_is_no_bad_row() {
    own_copy
    printf '#!/bin/sh\nwhile read -r _; do echo {}; done\n' >mute && chmod +x mute
    LAZYLORA_PYTHON=./mute refused 1 'has upset the program' row "$PAIR" --skip-bad-rows
}

test_a_run_keeps_its_date_and_every_job_uses_the_template() {
    use_optimised_build
    whole_model
    echo "$PAIR" >rows
    local small=(--model model --threads 1) later=1950000000
    lazylora train "${small[@]}" --data rows --run run --rank 2 --steps 2
    same "$(jq -c '[.chat_date, .datasets[0].label_bytes]' run/run.json)" '["2031-03-04",3]'
    cp run/data/0.tokens before
    rm -r run/checkpoints/step-000002
    SOURCE_DATE_EPOCH=$later lazylora resume run
    cmp before run/data/0.tokens
    SOURCE_DATE_EPOCH=$later lazylora trace "${small[@]}" --adapter run/adapter --data rows --out kept
    SOURCE_DATE_EPOCH=$later lazylora trace "${small[@]}" --data rows --out now
    grep -r '04 March 2031' kept
    grep -r '17 October 2031' now
    local ids
    ids=$(row "$PAIR" | jq -r '.input_ids[:.labels | map(. >= 0) | index(true)] | join(",")')
    local ask=(lazylora generate "${small[@]}" --adapter run/adapter --max-tokens 4 --json)
    same "$(SOURCE_DATE_EPOCH=$later "${ask[@]}" --chat --prompt Hi | jq -c .ids)" \
        "$("${ask[@]}" --prompt-ids "$ids" | jq -c .ids)"
    refused 2 'a prompt is empty' "${ask[@]}" --prompt ''
}

test_recipes_on_different_days_train_on_the_same_text() {
    use_optimised_build
    whole_model
    lazylora synth --out priced --preset k3 --attention KM --vocab 300 --hollow
    echo "$PAIR" >rows
    echo "${PAIR/Hi/Ho}" >held
    local bench=(lazylora bench --to-loss --model model --data rows --eval-data held --price-as priced --cache kept)
    "${bench[@]}"
    rm -r kept/default
    SOURCE_DATE_EPOCH=1950000000 "${bench[@]}"
    same "$(jq -r .chat_date kept/default/run.json)" 2031-03-04
}

test_check_knows_this_tokenizer() {
    whole_model
    same "$(lazylora check --model model --json | jq -c .warnings)" '[]'
    mkdir words && mv model/{tokenizer*,chat_template.jinja} words
    lazylora check --model model 2>&1 | grep 'warning: .*tokenizer.json or tiktoken.model is missing'
    lazylora plan --model model words --data - <<<"$PAIR"
}

test_split_does_not_depend_on_the_day() {
    own_copy
    jq -nc 'range(30) | {prompt: "\(.)", completion: "Aye"}' >rows
    lazylora split --model model --data rows --out first
    SOURCE_DATE_EPOCH=1950000000 lazylora split --model model --data rows --out second
    cmp first/train.jsonl second/train.jsonl
}

run_tests
