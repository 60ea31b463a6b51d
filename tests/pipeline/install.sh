#!/usr/bin/env bash
# What is installed and packaged: the files, the man pages, the completion and the guide's script.
source "$(dirname "$0")/../harness.sh"
source "$(dirname "$0")/../jobs.sh"

goal() { MAKEFLAGS='' make -s -C "$ROOT" BUILD="$BUILD" "$@"; }

version() { lazylora --version | cut -d' ' -f2; }

# flags_at INDENT: those that begin a line.
flags_at() { sed -nE "s/^ {$1}(--[a-z0-9-]+).*/\1/p"; }

# Root may read and write anything, so it hands over to somebody who may not.
as_ordinary_user() {
    if ((EUID == 0)); then setpriv --reuid 65534 --regid 65534 --clear-groups "$@"; else "$@"; fi
}

test_an_installed_copy_runs_the_demo_and_uninstalls() {
    local prefix="$PWD/staged/my tools" where=(DESTDIR="$PWD/staged" PREFIX="/my tools") link
    mkdir -p "$prefix/bin" elsewhere
    touch "$prefix/bin/lazylora-of-the-user"
    (umask 077 && goal install "${where[@]}")
    while IFS=: read -r page link; do
        [[ -e $(dirname "$page")/$link ]] || fail "$page links to $link"
    done < <(grep -rPo --include='*.md' '\]\(\K(?!https?:)[^)#]+' "$prefix/share/doc")

    chmod 755 . staged "$prefix" "$prefix/bin" && chmod 777 elsewhere
    ln -s "$prefix/bin/lazylora" elsewhere
    as_ordinary_user env -C elsewhere PATH=/usr/bin:/bin ./lazylora demo --out . >demo.txt
    grep -q PASS demo.txt
    holds elsewhere/lazylora-demo.*/eval.jsonl 'first.loss > 3.2 and last.loss < 0.15'
    [[ -s $(tail -n 1 demo.txt) && -x $prefix/share/doc/lazylora/docs/pipeline.sh ]]
    PATH=$prefix/bin:$PATH
    (cd elsewhere && bash -c "$(grep '^  lazylora generate' ../demo.txt)") | grep -q 'Keep the light'

    mkdir -m 555 shut
    refused 2 'choose another place' as_ordinary_user lazylora demo --out shut
    refused 2 'choose another place' as_ordinary_user lazylora report elsewhere/lazylora-demo.* --out shut/page

    goal uninstall "${where[@]}"
    same "$(find staged ! -type d)" "staged/my tools/bin/lazylora-of-the-user"
    refused 2 'give the PREFIX' goal uninstall "${where[@]}"
    refused 2 'use sudo' goal install PREFIX="$PWD/demo.txt"
}

test_every_command_has_the_version_and_a_page_with_its_flags() {
    use_optimised_build
    goal all
    local command program
    [[ $(version) =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]]
    groff -Kutf8 -man -Tutf8 -ww -P-cbu "$BUILD/man/lazylora.1" >overview 2>complaints
    for command in $(lazylora --commands); do
        same "$(lazylora "$command" --version)" "lazylora $(version)"
        grep -Eq "^ {7}$command( |\$)" overview || fail "lazylora(1) lacks $command"
        groff -Kutf8 -man -Tutf8 -ww -P-cbu "$BUILD/man/lazylora-$command.1" >page 2>>complaints
        same "$(flags_at 7 <page)" "$(lazylora help "$command" | flags_at 2)"
        grep -q '^EXAMPLE' page || fail "lazylora-$command(1) has no example"
    done
    for program in "$BUILD"/bin/*; do
        groff -Kutf8 -man -Tutf8 -z -ww "$BUILD/man/${program##*/}.1" 2>>complaints
    done
    same "$(<complaints)" ''
}

# completed WORD...: what a tab offers for the last word.
completed() {
    COMP_WORDS=(lazylora "$@") COMP_CWORD=$#
    _lazylora lazylora
    echo "${COMPREPLY[*]}"
}

test_completion_offers_commands_flags_and_choices() {
    use_optimised_build
    source "$ROOT/pipelines/package/completion.sh"
    same "$(completed tr)" 'trace train trunk'
    refused 2 'did you mean train or trunk or trace' lazylora trian
    same "$(completed help ex)" export
    same "$(completed train --eval)" '--eval-data --eval-every'
    same "$(completed train --supervise --no-shu)" --no-shuffle
    same "$(completed train --precision '')" 'auto bf16 fp32 int8'
    same "$(completed export --format = s)" sglang
    same "$(completed dump --isa =)" 'auto avx2 avx512 portable'
    same "$(completed plan --threads '')" auto
    same "$(completed plan --lr '')" ''
    same "$(completed nonsense --)" ''
    same "$(completed demo --o)" --out
}

test_the_package_needs_neither_opencl_nor_mpi() {
    [[ $(command -v dh) && -e $BUILD/bin/lazylora-mpi ]] || skip "debhelper or Open MPI is absent"
    use_optimised_build
    MAKEFLAGS='' make -s -C "$ROOT" -f pipelines/build.mk BUILD="$BUILD" deb OUT="$PWD"
    local package
    package=$(echo lazylora_"$(version)"_*.deb)
    dpkg-deb --field "$package" Depends >needs
    for name in libc6 libzmq5 liburing2 jq; do grep -qw "$name" needs || fail "no $name: $(<needs)"; done
    ! grep -Ei 'mpi|opencl|python' needs || fail "it depends on too much"
    dpkg-deb --field "$package" Suggests | grep -q openmpi
    same "$(dpkg-deb --contents "$package" | cut -d' ' -f2 | sort -u)" root/root
    dpkg-deb --raw-extract "$package" root
    (cd root && md5sum --quiet -c DEBIAN/md5sums)
    PATH=/usr/bin:/bin root/usr/bin/lazylora check --model root/usr/share/lazylora/demo/model
}

test_the_source_archive_has_all_that_the_build_needs() {
    [[ -e $ROOT/.git ]] || skip "this is not a git clone"
    use_optimised_build
    goal dist OUT="$PWD"
    tar -xf "lazylora-$(version).tar.gz"
    make -n -C "lazylora-$(version)" -f pipelines/build.mk BUILD=build install >commands
    grep -q 'bin/lazylora-compute' commands
    refused 2 'needs a git clone' make -C "lazylora-$(version)" dist
}

test_the_guides_pipeline_trains_as_train_does() {
    use_optimised_build
    local flags=(--model "$DEMO/model" --data "$DEMO/train.jsonl" --steps 5 --batch-tokens 512)
    "$ROOT/docs/pipeline.sh" by-hand "${flags[@]}"
    lazylora train --run usual "${flags[@]}"
    same_adapter by-hand usual
    holds by-hand/metrics.jsonl 'map(.read_retries) | add > 0'
    holds by-hand/events.jsonl 'any(.kind == "routing") and any(.kind == "step" and .step == 5)'
    same "$(lazylora status by-hand --json | jq -r .state)" finished

    sed 's/--fail-every 50/--no-such-flag/' "$ROOT/docs/pipeline.sh" >broken.sh
    refused 2 'unknown flag' bash broken.sh stopped "${flags[@]}"
    lazylora resume stopped
    same_adapter stopped usual
}

# With continued lines joined.
commands_of_the_manual() {
    cat "$ROOT"/README.md "$ROOT"/docs/*.md | sed -z 's/\\\n//g' |
        grep -Po '^(\$ |    |mpirun .*)?\Klazylora [a-z]+ +-[^#|]*'
}

test_the_manuals_commands_have_real_flags() {
    use_optimised_build
    local command flags flag help count=0
    while read -r _ command flags; do
        help=$(lazylora "$command" --help)
        for flag in $flags; do
            [[ $flag != --* || $help =~ "  $flag"[[:space:]=] ]] || fail "$command has no $flag"
        done
        [[ $help != *LAZYLORA_MODEL_DIR* || $flags =~ --(model|config) || $flags == *...* ||
            ($help == *"run's own"* && $flags =~ --(run|adapter)) ]] ||
            fail "'$command $flags' lacks --model"
        count=$((count + 1))
    done < <(commands_of_the_manual)
    ((count > 20))
}

run_tests
