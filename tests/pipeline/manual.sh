#!/usr/bin/env bash
# The manual and its evidence hold together.
source "$(dirname "$0")/../harness.sh"

test_every_file_of_evidence_is_summed_and_described() {
    cd "$ROOT/evidence"
    sha256sum --quiet -c SHA256SUMS
    for file in *.txt; do
        grep -q " $file\$" SHA256SUMS || fail "$file has no sum"
        grep -qF "\`$file\`" README.md || fail "$file is not in the README"
    done
}

test_every_link_leads_somewhere() {
    local page link links=0
    for page in "$ROOT"/README.md "$ROOT"/docs/*.md; do
        while read -r link; do
            [[ -e $(dirname "$page")/$link ]] || fail "$page links to $link"
            links=$((links + 1))
        done < <(grep -Po '\]\(\K(?!https?:)[^)#]+' "$page")
    done
    ((links > 0))
}

run_tests
