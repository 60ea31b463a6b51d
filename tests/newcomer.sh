#!/usr/bin/env bash
# A newcomer's first hour, in a clean Debian that has only sudo, git and make. Run it as root:
#   newcomer.sh FOLDER             clones, runs the demo and the tests, then installs from there and from the package
#   newcomer.sh FOLDER COMMAND     runs one shell command there as the newcomer
# SUITE picks the release, and MODEL a model's folder that each installation trains.
# Mounts are private to the script, and FOLDER is all that it leaves.
# shellcheck disable=SC2016  # the newcomer's shell expands these
set -euo pipefail
project=$(realpath "$(dirname "$0")/..")
mkdir -p "${1:?give a folder for the new system}"
root=$(realpath "$1")

create_system() {
    "$project/pipelines/setup.sh" newcomer
    unshare --mount debootstrap --variant=minbase --include=sudo,git,make "${SUITE:-bookworm}" "$root" >&2
    # It fetches through this machine's mirrors, so it trusts the same authorities.
    [[ ! -d /usr/local/share/ca-certificates ]] || cp -r /usr/local/share/ca-certificates "$root/usr/local/share"
}

create_user() {
    chroot "$root" useradd --create-home --shell /bin/bash newcomer
    echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/newcomer"
    echo "127.0.0.1 localhost $(uname -n)" >>"$root/etc/hosts"
    ln -sf ../proc/self/mounts "$root/etc/mtab" # as a boot would
    [[ -e $root/dev/fuse ]] || mknod -m 666 "$root/dev/fuse" c 10 229
}

# pivot_root and not chroot, under which the tests could not mount their small disks.
enter() {
    mount --bind "$1" "$1"
    cd "$1"
    mount -t proc proc proc
    mount -t sysfs -o ro sysfs sys
    mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
    mount -t tmpfs tmpfs dev/shm
    pivot_root . mnt
    export PATH=/usr/local/bin:/usr/bin:/bin HOME=/home/newcomer USER=newcomer LANG=C.UTF-8
    hash -r
    umount --lazy /mnt
    cd "$HOME"
    exec setpriv --reuid newcomer --regid newcomer --init-groups bash -o pipefail -c "$2; exit"
}

as_newcomer() {
    echo "\$ $1"
    unshare --mount --pid --fork bash -ec "$(declare -f enter); enter \"\$@\"" - "$root" "$1"
}

# train_model PREFIX
train_model() {
    [[ ${MODEL-} ]] || return 0
    as_newcomer "demo=$1/share/lazylora/demo; lazylora train --model /srv/model --data \$demo/train.jsonl \
--eval-data \$demo/heldout.jsonl --steps 4 --batch-tokens 256 --lr 2e-3 --run run && rm -r run"
}

[[ -e $root/etc/debian_version ]] || create_system
[[ -e $root/home/newcomer ]] || create_user
(($# == 1)) || { as_newcomer "$2"; exit; }

rm -rf "$root/srv/lazylora.git"
git clone -q --bare --no-hardlinks "$project" "$root/srv/lazylora.git"
chroot "$root" chown -R newcomer: /srv/lazylora.git
[[ -z ${MODEL-} ]] || cp -rLT --no-preserve=mode "$MODEL" "$root/srv/model"

as_newcomer 'cat /etc/debian_version; id; command -v gcc jq python3 || echo "no gcc, jq or python3"'
as_newcomer 'git clone -q file:///srv/lazylora.git && git -C lazylora log -1 --format=%s'
as_newcomer 'cd lazylora && make demo'
as_newcomer 'cd lazylora && make test'
as_newcomer 'cd lazylora && sudo make install && cd && mv lazylora away && command -v lazylora && lazylora demo'
train_model /usr/local
as_newcomer 'mv away lazylora && cd lazylora && sudo make uninstall'
as_newcomer 'cd lazylora && make deb && cp build/lazylora_*.deb /tmp && cd && rm -rf lazylora'

# The package must bring what it needs, so all that the build installed goes first. apt needs two.
installed=$(grep -Po '^(build|test|deb) \K(?!util-linux$|libseccomp2$).*' "$project/pipelines/packages.txt" | sort -u | xargs)
as_newcomer "sudo apt-get purge -qq --autoremove $installed >/dev/null"
as_newcomer 'sudo apt-get install -qq --no-install-recommends /tmp/lazylora_*.deb >/dev/null'
as_newcomer 'dpkg-query -s lazylora | grep -E "^(Depends|Recommends|Suggests)"'
as_newcomer 'command -v gcc mpirun python3 || echo "no gcc, mpirun or python3"'
as_newcomer 'cd / && lazylora --version && lazylora demo'
as_newcomer 'sudo apt-get install -qq --no-install-recommends python3-jinja2 >/dev/null' # for a chat template
train_model /usr
