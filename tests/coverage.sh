#!/usr/bin/env bash
# The share of the product's lines of C that have run in a build with gcov: coverage.sh BUILD [PATTERN]
# It goes by folder and fails below the target, or goes by file for those that match PATTERN.
# A file that never ran counts in full. BUILD/uncovered.txt lists the lines that did not.
set -euo pipefail
build=$1 pattern=${2-} TARGET=90

# Each line that has code, as "FILE LINE COUNT". A header's lines come once for each includer.
counted_lines() {
    find "$build/objects" -name '*.gcno' -print0 | xargs -0 gcov --json-format --stdout 2>/dev/null |
        jq -r --arg pattern "$pattern" '.files[] | (.file | ltrimstr("./")) as $file
            | select($file | test("^(proto|reader|prefetch|compute|optim|tracer|pipelines)/") and test($pattern))
            | .lines[] | "\($file) \(.line_number) \(.count)"'
}

counted_lines | sort -k1,1 -k2,2n | awk -v target=$TARGET -v by_file="$pattern" \
    -v uncovered="$build/uncovered.txt" '
    function row(name, hit, all) { printf "%6.1f %%  %5d of %5d  %s\n", 100 * hit / all, hit, all, name }
    !(($1, $2) in ran) { order[++lines] = $1 SUBSEP $2 }
    { ran[$1, $2] += $3 > 0 }
    END {
        printf "" >uncovered
        for (i = 1; i <= lines; i++) {
            split(order[i], place, SUBSEP)
            folder = place[1]
            if (!by_file) sub(/\/[^\/]*$/, "", folder)
            if (!all[folder]++) folders[++count] = folder
            if (ran[order[i]]) { hit[folder]++; total++ } else print place[1] ":" place[2] >uncovered
        }
        for (i = 1; i <= count; i++) row(folders[i], hit[folders[i]], all[folders[i]])
        row("in all", total, lines)
        exit !by_file && 100 * total < target * lines
    }'
