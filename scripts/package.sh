#!/usr/bin/env bash
# Makes a release archive, a Debian package and a HiveOS custom miner, on Debian or Ubuntu.
# Usage: package.sh [FOLDER [BINARY]]. They go in target/packages, from a fresh release build.
set -euo pipefail
out=$(realpath -m "${1:-$(dirname "$0")/../target/packages}")
binary=${2:+$(realpath "$2")}
cd "$(dirname "$0")/.."
if [ -z "$binary" ]; then
    cargo build --release --locked
    binary=$PWD/target/release/orecart
fi
version=$("$binary" --version | cut -d' ' -f2)
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
mkdir -p "$out"
umask 022

# Packs the staged folder $1 as $2.
archive() {
    tar -C "$stage" --owner=0 --group=0 --sort=name -czf "$out/$2" "$1"
    echo "$out/$2"
}

release_archive() {
    local name
    name=orecart-$version-$(uname -m)-linux
    install -D -m 755 "$binary" "$stage/$name/orecart"
    cp -r README.md LICENSE-* docs packaging/monitoring "$stage/$name"
    archive "$name" "$name.tar.gz"
}

# HiveOS takes all before the last hyphen for the name.
hiveos_miner() {
    install -D -m 755 -t "$stage/orecart" packaging/hiveos/*
    install -m 755 "$binary" "$stage/orecart/orecart"
    sed -i "s/@VERSION@/$version/" "$stage/orecart/h-manifest.conf"
    archive orecart "orecart-${version//-/_}.tar.gz"
}

# It has no scripts, so installing it enables and starts nothing.
debian_package() {
    local root=$stage/debian architecture glibc
    architecture=$(dpkg --print-architecture)
    glibc=$(objdump -T "$binary" | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -1)
    install -D -m 755 "$binary" "$root/usr/bin/orecart"
    install -D -m 644 -t "$root/lib/systemd/system" packaging/debian/orecart.service
    install -D -m 644 -t "$root/usr/share/doc/orecart" README.md
    cp -r docs packaging/monitoring "$root/usr/share/doc/orecart"
    cat LICENSE-MIT LICENSE-APACHE >"$root/usr/share/doc/orecart/copyright"
    "$binary" config init - | install -D -m 600 /dev/stdin "$root/etc/orecart/orecart.toml"
    "$binary" generate man | gzip -9n | install -D -m 644 /dev/stdin "$root/usr/share/man/man1/orecart.1.gz"
    "$binary" generate bash | install -D -m 644 /dev/stdin "$root/usr/share/bash-completion/completions/orecart"
    "$binary" generate zsh | install -D -m 644 /dev/stdin "$root/usr/share/zsh/vendor-completions/_orecart"
    "$binary" generate fish | install -D -m 644 /dev/stdin "$root/usr/share/fish/vendor_completions.d/orecart.fish"
    mkdir "$root/DEBIAN"
    echo /etc/orecart/orecart.toml >"$root/DEBIAN/conffiles"
    cat >"$root/DEBIAN/control" <<CONTROL
Package: orecart
Version: $version
Architecture: $architecture
Maintainer: ${DEB_MAINTAINER:-The orecart project}
Section: utils
Priority: optional
Depends: libc6 (>= ${glibc#GLIBC_}), libgcc-s1
Recommends: ca-certificates, ocl-icd-libopencl1
Description: fee-free GPU and CPU miner that checks every result
 It mines KawPoW and its relatives, Bitcoin, Litecoin, Decred, Ethash, Etchash and Primecoin, and
 plots and farms Signum.
CONTROL
    dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/orecart_${version}_$architecture.deb" >/dev/null
    echo "$out/orecart_${version}_$architecture.deb"
}

release_archive
hiveos_miner
debian_package
