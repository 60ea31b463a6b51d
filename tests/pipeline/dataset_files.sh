#!/usr/bin/env bash
# Files as people save them give the clean file's tokens, or a message that settles the doubt.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

MODEL=$DEMO/model
tokenize() { lazylora tokenize --model "$MODEL" --data "$@"; }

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
    sed 's/$/\r/' "$clean" | gives_expected "crlf.$1" --newlines lf
    tr '\n' '\r' <"$clean" | gives_expected "cr.$1" --newlines lf
    iconv -f utf-8 -t utf-16 "$clean" | gives_expected "utf16.$1"
    iconv -f utf-8 -t utf-16be "$clean" | gives_expected "unmarked.$1" --encoding utf-16be
    refused 2 'line 1: a zero byte.*--encoding utf-16' tokenize "unmarked.$1"
    iconv -f utf-8 -t utf-32 "$clean" | gives_expected "utf32.$1"
    gzip <"$clean" | gives_expected "packed.$1.gz"
    gzip <"$clean" | tokenize - | cmp - expected
    iconv -f utf-8 -t windows-1254 "$clean" | gives_expected "legacy.$1" --encoding windows-1254
    refused 2 "legacy.$1, line [12]: .*not valid UTF-8.*--encoding" tokenize "legacy.$1"
    tokenize "mark.$1" --encoding windows-1254 | cmp - expected
    same "$(tokenize "$clean" --encoding latin1)" "$(iconv -f latin1 -t utf-8 "$clean" | tokenize -)"
}

test_encodings_line_ends_and_gzip() {
    make_samples
    in_every_encoding jsonl
    in_every_encoding csv
    jq -Rs '{text: .}' clean.txt | tokenize - >expected
    in_every_encoding txt
}

test_every_compression_is_opened_checked_and_limited() {
    make_samples
    local tool
    for tool in gzip zstd xz bzip2; do
        "$tool" <clean.csv | gives_expected "$tool"
        tokenize - <"$tool" | cmp - expected
        head -c -6 "$tool" >short
        refused 2 'short is cut short or damaged' tokenize short
    done
    # The checksum alone shows this.
    { head -c -8 gzip && printf '\0\0\0\0' && tail -c 4 gzip; } >altered
    refused 2 'cut short or damaged' tokenize altered
    python3 -m zipfile -c one.zip clean.jsonl && tokenize one.zip | cmp - expected
    tar cz clean.csv | gives_expected one.tar.gz
    python3 -m zipfile -c two.zip clean.jsonl clean.csv
    refused 2 'two.zip holds several files; unpack it' tokenize two.zip
    for tool in gzip zstd; do
        head -c 30000000 /dev/zero | tr '\0' ' ' | cat - clean.jsonl | "$tool" >bomb
        refused 2 'bomb expands to over 200 times.*--max-expansion' tokenize bomb
    done
    jq -n '"x" * 3000000 | {input_ids: [1, 2], note: .} | limit(8; repeat(.))' | zstd >dull
    refused 2 'expands to over' tokenize dull
    same "$(tokenize dull --max-expansion 100000 | wc -l)" 8
}

test_carriage_returns_end_rows_and_stay_in_text() {
    printf '%s\n' '{"prompt": "a\r\nb", "completion": "1%\r2%"}' '{"prompt": "c\nd", "completion": "e"}' >rows
    tokenize rows >expected
    tr '\n' '\r' <rows | gives_expected cr.jsonl
    sed 's/$/\r/' rows | gives_expected crlf.jsonl
    printf 'prompt,completion\n"a\r\nb",1%%\r2%%\n"c\nd",e\n' | gives_expected lf.csv
    printf 'prompt,completion\r"a\r\nb","1%%\r2%%"\r"c\nd",e\r' | gives_expected cr.csv
    printf 'prompt,completion\r\n"a\r\nb","1%%\r2%%"\r\n"c\nd",e\r\n' | gives_expected crlf.csv 2>said
    grep -q 'line 2: a cell has carriage returns.*--newlines lf' said
    tokenize - <<<'{"text": "1%\r2%\r\n"}' >expected
    printf '1%%\r2%%\r\n' | gives_expected log.txt
}

test_no_row_or_prose_vanishes() {
    printf '%s\n' '{"prompt": "```py", "completion": "b"}' '{"prompt": "prompt", "completion": "completion"}' |
        tokenize - >expected
    printf '%s\n' prompt,completion '```py,b' prompt,completion >rows.csv
    refused 2 'line 3: the row equals the header; add --repeated-header' tokenize rows.csv
    tokenize rows.csv --repeated-header keep | cmp - expected
    { echo '```csv' && cat rows.csv && echo '```'; } | gives_expected fenced.md --repeated-header keep
    printf '%s\n' 'On tables.' 'Ours begin so:' question,answer 'Why,Because' >essay.txt
    refused 2 'essay.txt, line 3: .*--data-format text' tokenize essay.txt
    same "$(tokenize essay.txt --data-format text)" "$(jq -Rs '{text: .}' essay.txt | tokenize -)"
}

test_quotes_between_tabs_are_never_guessed_away() {
    local cells
    for cells in '"Fair" winds\tb' '"Aye"\tb' 'a\t"open\nshut\t6"'; do
        printf 'prompt\tcompletion\n%b\n' "$cells" >bare.tsv
        refused 2 'line 2: .*--quoting none' tokenize bare.tsv
        same "$(tokenize bare.tsv --quoting none)" \
            "$(printf '%b\n' "$cells" | jq -R 'split("\t") | {prompt: .[0], completion: .[1]}' | tokenize -)"
    done
    tokenize - <<<'{"prompt": "Aye", "completion": "b"}' >expected
    printf 'prompt\tcompletion\n"Aye"\tb\n' | gives_expected quoted.tsv --quoting csv
    printf '"prompt"\t"completion"\n"Aye"\t"b"\n' | gives_expected all-quoted.tsv
}

test_a_whole_table_in_one_object() {
    make_samples
    jq -s 'def column(f): to_entries | map({key: "\(.key)", value: (.value | f)}) | from_entries;
        {prompt: column(.prompt), completion: column(.completion)}' clean.jsonl | gives_expected columns.json
    jq -s 'with_entries(.key |= tostring)' clean.jsonl | gives_expected index.json
    jq -s '{columns: ["prompt", "completion"], data: map([.[]])}' clean.jsonl | gives_expected split.json
    jq -s '{schema: {}, data: .}' clean.jsonl | gives_expected table.json
}

test_a_model_with_a_template_reads_files_alike() {
    MODEL=$ROOT/tests/families/tokenizer
    test_a_whole_table_in_one_object
    test_quotes_between_tabs_are_never_guessed_away
}

test_a_folder_gives_one_split_in_order() {
    make_samples
    mkdir -p plain set/data
    head -n 2 clean.jsonl | tee plain/part2.jsonl >set/data/train-00000-of-00002.jsonl
    tail -n 1 clean.jsonl | gzip | tee plain/part10.jsonl.gz >set/data/train-00001-of-00002.jsonl.gz
    echo About | tee plain/README.md >set/README.md
    echo '{"text": "unseen"}' >set/data/test-00000-of-00001.jsonl
    tokenize plain | cmp - expected
    tokenize set | cmp - expected
    same "$(tokenize set:test)" "$(tokenize set/data/test*)"
    export HF_HUB_CACHE=$PWD/cache
    refused 2 'hf download sea/tales --repo-type dataset' tokenize sea/tales
    mkdir -p cache/datasets--sea--tales/{refs,snapshots}
    cp -r set cache/datasets--sea--tales/snapshots/abc && printf abc >cache/datasets--sea--tales/refs/main
    tokenize sea/tales | cmp - expected
    same "$(tokenize sea/tales:test)" "$(tokenize set:test)"
    lazylora train --model "$DEMO/model" --data sea/tales --eval-data sea/tales:test --run run --steps 1
    env -C plain lazylora eval --run ../run --json | jq -e '.file == "sea/tales:test"'
    env -C plain lazylora plan --config ../run/config.yaml
    mkdir packed && tar czf packed/rows.tgz clean.jsonl
    tokenize packed | cmp - expected
    cp -r set/data set/other
    refused 2 'several parts \(data:test, data:train, other:test' tokenize set
    tokenize set:other | cmp - expected
    mkdir named && cp clean.jsonl named/citation.jsonl && echo About >named/README_tr.md
    tokenize named | cmp - expected
    echo About >named/notes.txt
    refused 2 'has rows, such as citation.jsonl, and also the text notes.txt' tokenize named
    cp clean.csv plain/part2.csv
    refused 2 'both part2.csv and part2.jsonl' tokenize plain
}

test_a_folder_past_its_limits() {
    make_samples
    mkdir -p deep/1/2/3/4/5/6/7/8 wide pictures
    cp clean.jsonl deep/1/2/3/4/5/6/7/8/
    tokenize deep | cmp - expected
    mkdir deep/1/2/3/4/5/6/7/8/9
    refused 2 'deep/1/2/3/4/5/6/7/8/9 is over the limit of 8 folders deep' tokenize deep

    touch pictures/{1..9999}.png
    for link in {1..100}; do ln -s ../pictures "wide/$link"; done
    cp clean.jsonl wide/
    refused 2 'wide is over the limit of 1000000 files' tokenize wide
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
    sed -e '2a,' -e '2G' -e '4aprompt,completion' clean.csv | gives_expected gaps.csv --repeated-header skip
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
    printf '%s\n' '# Words' '' '| Word | Meaning |' '|---|:--|' '| aye | yes |' '| nay | no |' >words.md
    tokenize words.md | cmp - <(tokenize words.md --data-format text)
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
    printf 'some\0binary data here' >data.bin
    refused 2 'line 1: a zero byte' tokenize data.bin
    mkdir hollow && refused 2 'hollow has no data file' tokenize hollow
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
