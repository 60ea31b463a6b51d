#!/usr/bin/env bash
# Installs the Debian packages of packages.txt that the given goals (build, test, lint, ...) lack.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
    echo "Not Debian: install the equivalents of pipelines/packages.txt yourself." >&2
    exit 0
fi

missing=()
while read -r goal package; do
    [[ " $* " == *" $goal "* ]] || continue
    # A package may be listed once for each architecture.
    [[ $(dpkg-query -W -f ' ${db:Status-Status}' "$package" 2>/dev/null) == *" installed"* ]] ||
        missing+=("$package")
done <"$(dirname "$0")/packages.txt"
((${#missing[@]})) || exit 0

as_root=(env DEBIAN_FRONTEND=noninteractive)
((EUID == 0)) || as_root=(sudo "${as_root[@]}")
echo "Installing ${missing[*]}" >&2
# One broken source among the user's is no reason to stop.
"${as_root[@]}" apt-get update -qq || true
"${as_root[@]}" apt-get install -y --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" && exit

echo "Could not install them. Run this as root, and then make again:" >&2
echo "  apt-get install --no-install-recommends ${missing[*]}" >&2
exit 1
