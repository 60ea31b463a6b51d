#!/usr/bin/env bash
# The manual agrees with the tree, the programs and its evidence.
# shellcheck disable=SC2016  # the backticks are Markdown's
source "$(dirname "$0")/../harness.sh"

PAGES=("$ROOT"/README.md "$ROOT"/docs/*.md "$ROOT"/evidence/README.md)
PARTS=(proto reader prefetch compute optim tracer pipelines)

test_every_file_of_evidence_is_summed_and_described() {
    cd "$ROOT/evidence"
    sha256sum --quiet -c SHA256SUMS
    same "$(cut -c67- SHA256SUMS | sort)" "$(printf '%s\n' *.txt | sort)"
    same "$(grep -Po '`\K[\w-]+\.txt(?=`)' README.md | sort)" "$(printf '%s\n' *.txt | sort)"
}

# As GitHub makes them from the headings.
anchors_of() {
    sed '/^```/,/^```/d' "$1" | sed -En 's/^#+ //p' | tr '[:upper:] ' '[:lower:]-' | tr -cd 'a-z0-9_\n-'
}

test_every_link_leads_to_a_file_and_a_heading() {
    local page link target links=0
    for page in "${PAGES[@]}"; do
        while read -r link; do
            target=${page%/*}/${link%%#*}
            [[ $link != '#'* ]] || target=$page
            [[ -e $target ]] || fail "$page links to $link"
            [[ $link != *'#'* ]] || grep -qxF -- "${link#*#}" <(anchors_of "$target") ||
                fail "$page links to $link, which is no heading"
            links=$((links + 1))
        done < <(grep -Po '\]\(\K(?!https?:)[^)]+' "$page")
    done
    ((links > 0))
}

test_the_readme_leads_to_every_page() {
    local page
    for page in "$ROOT"/docs/*.md; do
        grep -qF "(docs/${page##*/}" "$ROOT/README.md" || fail "the README lacks ${page##*/}"
    done
}

test_every_source_path_that_a_page_names_exists() {
    local page path paths=0 tops
    tops=$(IFS='|' && echo "${PARTS[*]}|tests|docs|evidence|\.ci")
    for page in "${PAGES[@]}"; do
        while read -r path; do
            compgen -G "$ROOT/${path//NAME/*}" >/dev/null || fail "$page names $path"
            paths=$((paths + 1))
        done < <(grep -Po "(?<![\w/.-])($tops)/[\w./*-]*[\w/*]" "$page")
    done
    ((paths > 0))
}

test_every_page_that_the_source_names_exists() {
    local page
    cd "$ROOT"
    grep -rhoIE '\bdocs/[a-z]+\.md' "${PARTS[@]}" tests --exclude-dir=released | while read -r page; do
        [[ -e $page ]] || fail "the source names $page"
    done
}

# In C, Python and the shell.
variables_of_the_product() {
    local asked='(getenv|environ\.get)\("\K\w+' declared='"\K(LAZYLORA|HF|HUGGINGFACE|XDG)_[A-Z_]+(?=["=])'
    local expanded='\$\{\K[A-Z]\w+(?=:?-)'
    (cd "$ROOT" && grep -rhoP "$asked|$declared|$expanded" "${PARTS[@]}" --include='*.[ch]' \
        --include='*.py' --include='*.sh' --exclude-dir=package) | grep -vxE 'LAZYLORA_EXPORT_IT_FIRST|SETTING_\w+' | sort -u
}

test_the_table_has_the_variables_of_the_product_and_no_others() {
    local listed name
    listed=$(cut -d'|' -f2 -s "$ROOT/docs/environment.md" | grep -Po '`\K[A-Z_]+(?=\*?`)')
    (($(variables_of_the_product | wc -l) > 10))
    for name in $(variables_of_the_product); do
        grep -qx "${name/#OMPI_*/OMPI_}" <<<"$listed" || fail "environment.md lacks $name"
    done
    for name in $listed; do
        (cd "$ROOT" && grep -rqI "$name" "${PARTS[@]}") || fail "nothing uses $name"
    done
}

test_every_flag_that_a_page_names_exists() {
    local command flag
    for command in $(lazylora --commands); do lazylora "$command" --help; done >flags
    lazylora-mock-reader --help >>flags
    echo --after-kill --every --exclude --host --include --local-dir --logdir --lora --lora-strict-loading --now --outfile --peer --python \
        --quiet --single-turn --temp --user >>flags # other tools'
    grep -Poh '(?<![\w-])--[a-z]++(-[a-z0-9]++)*+(?!-)' "${PAGES[@]}" | sort -u | while read -r flag; do
        grep -qE -- "$flag([^a-z0-9-]|\$)" flags || fail "no command has $flag"
    done
}

# The demo's model stands in for the download, under the same name. tests/peers/gguf_adapters.py runs
# the walk with the other programs too.
test_the_walkthrough_runs_as_written() {
    use_optimised_build
    export HF_HUB_CACHE=$PWD/hub
    local entry=$HF_HUB_CACHE/models--ibm-granite--granite-3.1-1b-a400m-instruct
    mkdir -p "$entry"/{refs,snapshots} pipelines
    printf abc123 >"$entry/refs/main"
    cp -r "$DEMO/model" "$entry/snapshots/abc123"
    (cd "$DEMO/model" && sha256sum -- *.safetensors) >"$entry/snapshots/abc123/SHA256SUMS"
    ln -s "$DEMO" pipelines/demo
    sed -n '/^## What differs/q; /^```sh/,/^```/p' "$ROOT/docs/walkthrough.md" |
        sed -n '/^```/d; /^\(hf\|base=\|convert_hf\|llama-cli\)/d; /^model=/,$p' >walk.sh
    bash -eo pipefail walk.sh
    [[ -s tuned/adapter.gguf && -s my-run/report.html ]]
}

run_tests
