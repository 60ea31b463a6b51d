#!/usr/bin/env bash
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

split_into() { lazylora split --model "$DEMO/model" --out "$@"; }

# 40 prompts with two answers each.
make_rows() { jq -nc 'range(80) | {prompt: "Q\(. % 40)", completion: "A\(.)", id: .}' >rows.jsonl; }

test_the_sets_cover_the_rows_and_share_no_prompt() {
    make_rows
    split_into sets --data rows.jsonl rows.jsonl --heldout 0.25 --json >printed
    same "$(jq -c '[.train.rows, .heldout.rows, .dropped.duplicates]' printed)" '[60,20,80]'
    cmp <(sort sets/*.jsonl) <(sort rows.jsonl)
    same "$(comm -12 <(jq .prompt sets/train.jsonl | sort) <(jq .prompt sets/heldout.jsonl | sort))" ''
    cp rows.jsonl sets
    cd sets
    jq -r '.train, .heldout, .sources[] | "\(.sha256)  \(.file)"' manifest.json | sha256sum -c
}

test_only_the_seed_decides() {
    make_rows
    split_into first --data rows.jsonl
    tac rows.jsonl | split_into reversed --data -
    split_into other --data rows.jsonl --seed 1
    cmp first/train.jsonl reversed/train.jsonl
    cmp first/heldout.jsonl reversed/heldout.jsonl
    [[ $(sort first/heldout.jsonl) != "$(sort other/heldout.jsonl)" ]]
}

# The sample also pins which rows a seed picks, which people's published splits rely on.
test_rows_are_filtered_and_counted_as_in_the_sample_manifest() {
    jq -nc '(range(1; 11) | {input_ids: [range(.)]}), {input_ids: [1, 2, 3], labels: [1, -100, -100]}, 5' >rows.jsonl
    split_into sets --data rows.jsonl --min-length 3 --max-length 9 --heldout 2 --train-rows 4 --skip-bad-rows
    same "$(jq -c '[.dropped[]]' sets/manifest.json)" '[1,2,1,1,0,1]'
    same "$(jq -s 'map(.input_ids | length) | min >= 3 and max <= 9 and length == 6' sets/*.jsonl)" true
    same "$(jq 'del(.settings.loss)' sets/manifest.json)" "$(jq . "$ROOT/tests/samples/split-manifest-v1.json")"
}

test_tables_and_texts_become_rows_that_need_no_flags() {
    printf 'Ask;Reply\na;1.50\nb;2\n' >table.csv
    printf 'One\nparagraph.\n \n\nAnother.\n' >story.txt
    split_into sets --data table.csv story.txt --columns prompt=ask,completion=reply
    same "$(LC_ALL=C sort sets/*.jsonl)" '{"prompt":"a","completion":"1.50"}
{"prompt":"b","completion":"2"}
{"text":"Another."}
{"text":"One\nparagraph."}'
}

test_a_refusal_leaves_nothing_and_overwrites_nothing() {
    make_rows
    refused 2 'cannot give 80 held-out rows' split_into sets --data rows.jsonl --heldout 80
    refused 2 '80 too long' split_into sets --data rows.jsonl --max-length 2
    refused 2 'share between 0 and 1' split_into sets --data rows.jsonl --heldout 2.5
    same "$(echo sets*)" 'sets*'
    mkdir sets
    split_into sets --data rows.jsonl
    refused 2 'not an empty folder' split_into sets --data rows.jsonl
}

test_columns_that_were_chosen_stay_chosen() {
    jq -nc 'range(5) | {instruction: "raw \(.)", output: "raw", q: "soru \(.)", a: "cevap"}' >rows.jsonl
    local flags=(--model "$DEMO/model" --data rows.jsonl --columns 'prompt=q,completion=a')
    lazylora split "${flags[@]}" --out sets
    same "$(lazylora tokenize --model "$DEMO/model" --data sets/*.jsonl | sort)" "$(lazylora tokenize "${flags[@]}" | sort)"
}

run_tests
