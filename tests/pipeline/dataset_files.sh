#!/usr/bin/env bash
# Files as people save them give the clean file's tokens, or a message that settles the doubt.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

tokenize() { lazylora tokenize --model "$DEMO/model" --data "$@"; }

make_samples() {
    cat >clean.jsonl <<'EOF'
{"prompt": "Çay, lütfen", "completion": " Say \"aye\""}
{"prompt": "Two\nlines", "completion": "ışık"}
{"prompt": "Plain", "completion": "007"}
EOF
    printf '%s\n' prompt,completion '"Çay, lütfen"," Say ""aye"""' '"Two' 'lines",ışık' Plain,007 >clean.csv
    printf 'Bir varmış, bir yokmuş.\n\nThe text, however, goes on.\n' >clean.txt
    tokenize clean.jsonl >expected
    same "$(wc -l <expected)" 3
}

# gives_expected NAME [FLAG...]: saves standard input under that name and reads it.
gives_expected() {
    cat >"$1"
    tokenize "$@" >got
    cmp got expected || fail "$1 was misread"
}

with_delimiter() { sed "s/,\([^ ]\)/$1\1/" clean.csv; }

in_every_encoding() {
    local clean=clean.$1
    { printf '\xEF\xBB\xBF' && cat "$clean"; } | gives_expected "mark.$1"
    sed 's/$/\r/' "$clean" | gives_expected "crlf.$1"
    tr '\n' '\r' <"$clean" | gives_expected "cr.$1"
    sed 's/$/\r/' "$clean" | iconv -f utf-8 -t utf-16 | gives_expected "utf16.$1"
    iconv -f utf-8 -t utf-16be "$clean" | gives_expected "unmarked.$1"
    iconv -f utf-8 -t utf-32 "$clean" | gives_expected "utf32.$1"
    gzip <"$clean" | gives_expected "packed.$1.gz"
    gzip <"$clean" | tokenize - | cmp - expected
    iconv -f utf-8 -t windows-1254 "$clean" | gives_expected "legacy.$1" --encoding windows-1254
    refused 2 "legacy.$1, line [12]: .*not valid UTF-8.*--encoding" tokenize "legacy.$1"
    tokenize "$clean" --encoding windows-1254 | cmp - expected
}

test_encodings_line_ends_and_gzip() {
    make_samples
    in_every_encoding jsonl
    in_every_encoding csv
    jq -Rs '{text: .}' clean.txt | tokenize - >expected
    in_every_encoding txt
}

test_json_in_every_layout() {
    make_samples
    jq -s . clean.jsonl | gives_expected array.jsonl
    jq -sc . clean.jsonl | gives_expected one-line.json
    jq . clean.jsonl | gives_expected spread.json
    jq -jc . clean.jsonl | gives_expected joined.json
    sed 's/$/,\n  \n/' clean.jsonl | gives_expected commas-and-blanks.jsonl
    sed 's/^/\xEF\xBB\xBF/' clean.jsonl | gives_expected marks.jsonl
    sed 's/"prompt"/" Prompt "/' clean.jsonl | gives_expected keys.csv
    { echo '```json' && jq -s . clean.jsonl && echo '```'; } | gives_expected fenced.txt
    { echo '// exported' && cat clean.jsonl; } | gives_expected remark.jsonl
}

test_tables_in_every_dialect() {
    make_samples
    with_delimiter ';' | gives_expected semicolons.csv
    with_delimiter '\t' | gives_expected tabs.csv
    with_delimiter '|' | gives_expected bars.txt
    with_delimiter ', ' | gives_expected padded.csv
    { echo 'sep=^' && with_delimiter '^'; } | gives_expected declared.csv
    { printf 'Text,\nExported today\n\n' && cat clean.csv; } | gives_expected title.csv
    sed '1s/.*/ Prompt ,COMPLETION/' clean.csv | gives_expected header.json
    sed -e '2a,' -e '2G' -e '4aprompt,completion' clean.csv | gives_expected gaps.csv
    sed '3!s/$/,,/' clean.csv | gives_expected empty-columns.csv
    sed '1s/.*/Ask,Reply/' clean.csv | gives_expected named.csv --columns prompt=ask,Reply=completion
}

test_cells_hold_bare_quotes_and_json() {
    printf '{"prompt": "5\\" nail", "completion": "a"}\n%.0s' 1 2 | tokenize - >expected
    printf 'prompt\tcompletion\n5" nail\ta\n5" nail\ta\n' | gives_expected inches.tsv
    echo '{"input_ids": [1, 2], "labels": [-100, 2]}' | tokenize - >expected
    printf 'input_ids,labels\n"[1, 2]","[-100, 2]"\n' | gives_expected ids.csv
}

test_columns_outrank_a_rows_other_shapes() {
    echo '{"text": "b"}' | tokenize - >expected
    echo '{"prompt": "a", "body": "b", "text": "c"}' | gives_expected row.jsonl --columns text=body
}

test_prose_stays_prose() {
    local text
    for text in '[Chapter 1]\nOnce\n' 'Hello, world.\nHello, world.\nHello, world.\n' \
        'text\nmore\n' '# Title\n\n{"a": 1}\nis JSON.\nYes.\n' 'So, text, then.\nIt ends.\n'; do
        printf '%b' "$text" | jq -Rs '{text: .}' | tokenize - >expected
        printf '%b' "$text" | gives_expected prose.txt
    done
}

test_doubt_is_refused_with_its_remedy() {
    printf 'ask,reply\na,b\nc,d\n' | tee table.csv >table.txt
    refused 2 'columns \(ask, reply\).*--columns' tokenize table.csv
    refused 2 'columns \(ask, reply\).*--data-format text' tokenize table.txt
    same "$(tokenize table.txt --data-format text | wc -l)" 1
    refused 2 "no column 'extra'" tokenize table.csv --columns instruction=ask,output=reply,input=extra
    refused 2 "'foo=bar' is not FIELD=NAME" tokenize table.csv --columns foo=bar
    refused 2 'iconv -l' tokenize table.csv --encoding klingon
    printf 'id,kind,body\n1,text,a\n2,image,b\n' >kinds.csv
    refused 2 'columns \(id, kind, body\)' tokenize kinds.csv
    printf 'text\none, two\n' >column.csv
    refused 2 'line 2: .*--data-format tsv' tokenize column.csv
    same "$(tokenize column.csv --data-format tsv)" "$(tokenize - <<<'{"text": "one, two"}')"
    echo 'Once upon a time' >story.jsonl
    refused 2 'named like JSON.*--data-format' tokenize story.jsonl
    echo '{"data": [{"text": "a"}]}' >wrapped.json
    refused 2 "if 'data' holds the rows" tokenize wrapped.json
    printf 'PAR1\x15\x04' >data.bin
    refused 2 'Parquet.*read_parquet' tokenize data.bin
    printf 'some\0binary data here' >data.bin
    refused 2 'line 1: a zero byte' tokenize data.bin
    refused 2 'is a folder' tokenize .
    refused 2 'cannot open .*absent' tokenize table.csv absent
    refused 2 'standard input is empty' tokenize -
}

test_damage_is_never_read_past() {
    make_samples
    gzip <clean.jsonl | head -c -4 >cut.gz
    refused 2 'cut short or damaged' tokenize cut.gz --skip-bad-rows
    jq -s . clean.jsonl | sed '$d' >cut.json
    refused 2 'cut.json, line 14: .*never closes' tokenize cut.json --skip-bad-rows
    jq -s . clean.jsonl | sed '8s/:/;/' >typo.json
    refused 2 'typo.json, line 8: not valid JSON' tokenize typo.json
    printf 'prompt,completion\na,b,c\nd\n"e" f,g\nh,i\n' >ragged.txt
    refused 2 'line 2: the row has 3 cells' tokenize ragged.txt
    same "$(tokenize ragged.txt --skip-bad-rows | wc -l)" 1
    printf 'prompt,completion\na,"b\nc,d\n' >open.csv
    refused 2 'line 2: a quote' tokenize open.csv --skip-bad-rows
}

test_limits_of_size_and_nesting() {
    { printf '{"text": "' && head -c 16000000 /dev/zero | tr '\0' a; } >long.jsonl
    refused 2 'line 1: the row is over the limit of 16 MB' tokenize long.jsonl
    { printf '{"text": ' && head -c 100000 /dev/zero | tr '\0' '['; } >deep.jsonl
    refused 2 'line 1: .*64 levels of nesting' tokenize deep.jsonl
    echo "{\"input_ids\": [$(head -c 2500000 /dev/zero | tr '\0' , | sed 's/,/1,/g')1]}" >wide.jsonl
    refused 2 'line 1: .*2500000 values' tokenize wide.jsonl
}

# Characters, CR LF pairs and rows straddle every kind of buffer.
test_a_file_larger_than_the_buffers_keeps_rows_and_line_numbers() {
    use_optimised_build
    jq -nr '("😀" * 370) as $pad | range(17000) | "{\"input_ids\":[\(.)],\"x\":\"\($pad)\"}\r"' |
        cat - <(echo '{') | iconv -f utf-8 -t utf-16 >large.jsonl
    refused 2 'line 17001: not valid JSON' tokenize large.jsonl
    jq '.input_ids[0]' refused.out | cmp - <(seq 0 16999)
}

run_tests
