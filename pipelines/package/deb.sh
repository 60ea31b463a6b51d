#!/usr/bin/env bash
# Makes a Debian package of what is installed in WORK/debian/lazylora: deb.sh WORK VERSION OUT
set -euo pipefail
umask 022
here=$(dirname "$(realpath "$0")") version=$2 out=$(realpath "$3")
SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || stat -c %Y NOTICE)}
export SOURCE_DATE_EPOCH

cd "$1"
tree=debian/lazylora
documents=$tree/usr/share/doc/lazylora
mkdir "$tree/DEBIAN"
cp "$here/control" debian
cat >debian/changelog <<CHANGELOG
lazylora ($version) unstable; urgency=medium

  * Release $version.

 -- $(sed -n 's/^Maintainer: //p' debian/control)  $(date -uRd "@$SOURCE_DATE_EPOCH")
CHANGELOG
gzip -9n <debian/changelog >"$documents/changelog.gz"
cat "$documents/NOTICE" - >"$documents/copyright" <<<"
The licence is in /usr/share/common-licenses/Apache-2.0."
gzip -9n "$tree"/usr/share/man/man1/*
strip --remove-section=.comment "$tree"/usr/bin/lazylora-*

# Only mpirun leads to lazylora-mpi, and mpirun brings its library.
mapfile -t needed < <(find "$tree/usr/bin" -name 'lazylora-*' ! -name lazylora-mpi)
dpkg-shlibdeps --warnings=0 "${needed[@]}" -dSuggests "$tree/usr/bin/lazylora-mpi"
dpkg-gencontrol -P"$tree"
(cd "$tree" && find usr -type f -print0 | LC_ALL=C sort -z | xargs -0 md5sum >DEBIAN/md5sums)
chmod -R u=rwX,go=rX "$tree"

package=$out/lazylora_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group -Zgzip -z6 --build "$tree" "$package" >/dev/null
echo "$package"
