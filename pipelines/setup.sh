#!/usr/bin/env bash
# Installs the Debian packages of packages.txt that the given goals (build, test, lint) lack.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
    echo "Not Debian: install the equivalents of pipelines/packages.txt yourself." >&2
    exit 0
fi

missing=()
while read -r goal package; do
    [[ " $* " == *" $goal "* ]] || continue
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
        missing+=("$package")
done <"$(dirname "$0")/packages.txt"
((${#missing[@]})) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
echo "Installing ${missing[*]}" >&2
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}"
