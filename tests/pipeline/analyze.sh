#!/usr/bin/env bash
# analyze, report, publish and convert, on traces in the original's format.
# shellcheck source=../harness.sh
source "$(dirname "$0")/../harness.sh"

# A record of 20 tokens has 12 + 4 * 20 * 16 bytes.
small_trace() { make_trace "$1" 3 20 "${2-1}"; }

overwrite() { printf %b "$3" | dd of="$1" bs=1 seek="$2" conv=notrunc status=none; }

edit_manifest() {
    sed 's/NaN/null/' "$1/trace.json" | jq "${@:2}" >edited.json
    mv edited.json "$1/trace.json"
}

test_report_has_the_originals_form() {
    make_trace zh 2 111 1
    before=$(sha256sum zh/*)
    lazylora analyze zh/ >out
    same "$(sed -n 1p out)" '## zh: 111 tokens, 2 MoE layers, tag=made'
    same "$(sed -n 2p out)" 'total 4711.4s, read 651.5 GB, peak RSS 2.62 GB'
    grep -Eq '^\| 2 \| [0-9]+ \| 774\.7 \|( [0-9.]+ \|){4} nan \| 59\.88 \| 11\.01 \|$' out
    grep -Fxq '| 1 | 16 | 16 |' out
    grep -Eq '^\| 0 \| 163584 \| 2 \| 1 \|' out
    lazylora analyze zh --json >out.json
    same "$(jq -c '.rows["2"] | keys' out.json)" \
        '["H_use_bits","eff_k","expected_uniform","jac_L","jac_t","n","top100_share","unique"]'
    same "$(jq -c '.prefix_curves["1"] | keys_unsorted' out.json)" \
        '["1","8","16","24","32","64","96","111"]'
    same "$(sha256sum zh/*)" "$before"
}

test_every_table_prints_as_csv() {
    small_trace before/en 1
    small_trace after/en 2
    refused 2 'of one text' lazylora analyze before after --table shift
    for table in groups divergence divergence_layers particular token_alone expert_tokens tokens layers prefix summary locality cache load massive comparison overlap \
        overlap_layers overlap_matrix hot_sets hot_sets_each shift; do
        lazylora analyze before after --paired --csv --table $table >out.csv
        (($(wc -l <out.csv) > 1)) || fail "$table is empty"
        same "$(awk -F, '{ print NF }' out.csv | sort -u | wc -l)" 1
    done
    grep -q '^"before/en","after/en",1,' out.csv
}

test_a_cut_trace_is_refused_with_the_offset() {
    for cut in '2000 1292' '1297 1292' '2584 2584' '0 0'; do
        small_trace t
        truncate -s "${cut% *}" t/trace.bin
        for command in analyze report 'publish --out copy'; do
            # shellcheck disable=SC2086
            refused 2 "t/trace.bin, byte ${cut#* }:" lazylora $command t
        done
    done
    [[ ! -e copy && ! -e report.html ]]
}

test_an_inconsistent_trace_is_refused_with_the_offset() {
    damaged() { small_trace t && overwrite t/trace.bin "$1" "$2" && refused 2 "$3" lazylora analyze t; }
    damaged 1310 '\x80\x03' 'byte 1310: token 0 of layer 2 has expert 896'
    damaged 12 '\xff\xff' 'byte 12: .* expert -1'
    damaged 44 '\x05\x00\x05\x00' 'byte 46: token 1 .* twice'
    damaged 654 '\x00\x7e' 'byte 654: .* non-finite'
    damaged 1296 '\xff\xff\xff\x7f' 'byte 1292: no record'
    small_trace t && edit_manifest t '.layers[1].n = 19'
    refused 2 'byte 1292: layer 2 has 20 tokens' lazylora analyze t
    small_trace t && edit_manifest t '.n_tokens = 21'
    refused 2 'byte 0: .* says 21' lazylora analyze t
    small_trace t && edit_manifest t '.ids += [1]'
    refused 2 '"ids" does not fit' lazylora analyze t
    small_trace t && edit_manifest t '.format = 2'
    refused 2 'upgrade' lazylora analyze t
    small_trace t && truncate -s 50 t/trace.json
    refused 2 'trace.json, line 1, byte' lazylora analyze t
}

test_a_later_record_of_a_layer_wins() {
    small_trace a 1
    small_trace b 2
    cat b/trace.bin >>a/trace.bin
    same "$(lazylora analyze a --json | jq -c .rows)" "$(lazylora analyze b --json | jq -c .rows)"
}

test_text_stays_text() {
    local tag='=1+1, "NaN" </script><script>alert(1)</script><!--'
    small_trace '@sum'
    # shellcheck disable=SC2016
    edit_manifest @sum --arg tag "$tag" '.tag = $tag | .text = $tag'
    lazylora analyze @sum --csv | sed -n 2p | grep -Fq "\"'@sum\",\"'=1+1, \"\"NaN\"\" </script>"
    page=$(lazylora report @sum)
    same "$page" "$PWD/report.html"
    same "$(grep -o '</script>' "$page" | wc -l)" 2
    same "$(sed -n 's|^<script id="data"[^>]*>\(.*\)</script>$|\1|p' "$page" |
        jq -r '.study.traces[0].tag')" "$tag"
}

test_publish() {
    small_trace traces/a
    small_trace traces/b 2
    edit_manifest traces/a '.note = "another secret"'
    lazylora publish traces/a --out whole --keep-text
    same "$(jq -c '[.text, .ids[0], .model_dir, .note]' whole/trace.json)" '["a secret",163584,"Kimi-K3",null]'
    lazylora publish traces --out public
    lazylora publish traces --out asked --remove-text
    diff -r public asked
    (cd public/b && sha256sum -c SHA256SUMS)
    cmp traces/a/trace.bin public/a/trace.bin
    if grep -E 'secret|163584|someone' public/*/trace.json; then fail "private text is left"; fi
    same "$(lazylora analyze public/a --csv)" "$(lazylora analyze traces/a --csv)"
    refused 2 'not an empty folder' lazylora publish traces/b --out traces/a
    overwrite whole/trace.bin 660 '\x01\x01'
    refused 2 'does not match SHA256SUMS' lazylora analyze whole
}

# requests LAYER EXPERT...: the bytes of a list of requests.
requests() { for number in "$@"; do printf %b "\\x0$number\\0\\0\\0"; done; }

test_convert() {
    requests 1 0 2 1 1 0 1 3 2 1 2 2 >repeating
    lazylora convert repeating --top-k 1 --experts 4 --out last
    same "$(od -An -td2 -j12 -N4 last/trace.bin | xargs)" '0 3'
    requests 1 0 2 1 1 2 2 3 1 3 2 3 >cached
    lazylora convert cached --top-k 1 --experts 4 --out joined
    same "$(lazylora analyze joined --json | jq -c '[.rows[] | .n, .unique, .eff_k]')" \
        '[3,3,null,3,2,null]'
    refused 2 'byte 24: there is no expert 3' lazylora convert cached --top-k 1 --experts 3 --out x
    truncate -s 40 cached
    refused 2 'byte 40: a pass is cut short' lazylora convert cached --top-k 1 --experts 4 --out x
    refused 2 "give the model's --experts" lazylora convert repeating --top-k 1 --out x
    refused 2 'lazylora convert' lazylora analyze cached
}

test_real_routing_converts() {
    need_shared_data
    list=$SHARED_DATA/kimi-k3-in-c/expert_trace.bin
    lazylora convert "$list" --out k3
    lazylora analyze k3 --json >out.json
    same "$(jq -c '[.n_tokens, (.rows | length)]' out.json)" '[12,92]'
    same "$(jq '[.rows[].unique] | add' out.json)" "$(od -An -v -td4 -w8 "$list" | sort -u | wc -l)"
}

test_no_size_of_kimi_k3_is_assumed_of_another_model() {
    requests 1 0 2 1 1 2 2 3 >list
    lazylora convert list --top-k 1 --experts 4 --out t
    same "$(lazylora analyze t --json | jq -c '[.cache[].gigabytes] | unique')" '[null]'
    rm t/trace.json
    refused 2 'trace.json is absent' lazylora analyze t
    echo '{}' >t/trace.json
    refused 2 'does not say how many experts' lazylora analyze t
    echo '{"experts": 4}' >t/trace.json
    same "$(lazylora analyze t --json | jq .experts)" 4
}

test_a_trace_is_never_left_out_for_its_name() {
    small_trace traces/a
    small_trace $'traces/\xff'
    refused 2 'not UTF-8; rename it' lazylora analyze traces
}

test_traces_of_one_name_show_no_more_of_their_paths_than_they_must() {
    small_trace private/before/en
    small_trace after/en 2
    same "$(lazylora analyze "$PWD/private/before/en" after/en --json | jq -c '[.traces[].name]')" \
        '["before/en","after/en"]'
}

run_tests
