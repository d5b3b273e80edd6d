#!/usr/bin/env bash
# Tests other systems and OpenCL compilers from Debian 12 on x86-64, after installing what they need.
# Usage: platforms.sh [intel] [rusticl] [arc] [windows] [macos]. The default is all of them.
# `windows-build` only builds for Windows, so that it can be done while other tests run.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/install.sh
. scripts/install.sh

need_packages build-essential ocl-icd-libopencl1 pocl-opencl-icd
mkdir -p "$tools"

# Runs the tests whose names hold $1, of which there must be some.
run_tests() {
    cargo test --locked --lib --tests -- --ignored "$1" | tee "$tools/tests.log"
    grep -q "$1.* ok$" "$tools/tests.log"
}

# Runs every self-test on the only driver in sight. Arguments go before the command.
self_tests() {
    # This builds the binary as the tests do, so that nothing is compiled twice.
    cargo test --locked --quiet --no-run
    ORECART_CACHE_DIR=$tools/kernels "$@" target/debug/orecart devices --test -d 0 | tee "$tools/report.log"
    # A warning would mean that only a fallback passed.
    ! grep -q warning "$tools/report.log"
}

intel() {
    need_conda_package intel intel-opencl-rt
    self_tests env OCL_ICD_VENDORS="$tools/intel/etc/OpenCL/vendors"
}

# Debian 13's Mesa is laid over the system's libraries, for this command only. It poses as a GPU.
rusticl() {
    need_packages mmdebstrap
    local root=$tools/mesa
    if [ ! -f "$root/etc/OpenCL/vendors/rusticl.icd" ]; then
        rm -rf "$root"
        mmdebstrap --quiet --variant=extract --include=mesa-opencl-icd trixie "$root"
    fi
    # shellcheck disable=SC2016
    self_tests env OCL_ICD_VENDORS="$root/etc/OpenCL/vendors/rusticl.icd" \
        RUSTICL_ENABLE=llvmpipe RUSTICL_DEVICE_TYPE=gpu unshare -rm sh -ec \
        'mount -t overlay overlay -o "lowerdir=$0/usr/lib:/usr/lib" /usr/lib; exec "$@"' "$root"
}

# The driver's package is only unpacked, so that PoCL stays the first device.
arc() {
    need_packages libigc1 libigdfcl1 libigdgmm12
    local root=$tools/ocloc
    if [ ! -x "$root/usr/bin/ocloc" ]; then
        (cd "$tools" && apt-get download -qq intel-opencl-icd && dpkg -x intel-opencl-icd_*.deb "$root")
    fi
    PATH=$root/usr/bin:$PATH LD_LIBRARY_PATH=$root/usr/lib/x86_64-linux-gnu run_tests platform_arc
}

# Runs cargo's command $2 for the target $1, with warnings denied. Where rustup cannot add the target, a
# copy of the toolchain builds its library from source.
cross() (
    local target=$1 command=$2 build_std=()
    if ! rustup target add "$target" 2>/dev/null; then
        local version copy
        version=$(rustc --version | cut -d' ' -f2)
        copy=$tools/rust-$version
        need_conda_package "rust-$version" "rust-src=$version"
        [ -x "$copy/bin/rustc" ] || cp -rL "$(rustc --print sysroot)"/{lib,bin} "$copy"
        export PATH=$copy/bin:$PATH RUSTC_BOOTSTRAP=1
        build_std=(-Zbuild-std)
    fi
    export CARGO_TARGET_DIR=target/cross CARGO_INCREMENTAL=0 RUSTFLAGS=-Dwarnings
    if [[ ${#build_std[@]} -gt 0 && $target == *windows* ]]; then
        mkdir -p "$copy/lib/rustlib/$target/lib"
        for part in rsbegin rsend; do
            rustc --target "$target" --emit obj -o "$copy/lib/rustlib/$target/lib/$part.o" \
                "$copy/lib/rustlib/src/rust/library/rtstartup/$part.rs"
        done
    fi
    # Only orecart's own code needs optimising.
    cargo "$command" --locked --target "$target" "${build_std[@]}" \
        --config profile.dev.opt-level=0 --config profile.dev.package.orecart.opt-level=1 "${@:3}"
)

windows-build() {
    need_packages gcc-mingw-w64-x86-64-win32 nasm wine wine64
    cross x86_64-pc-windows-gnu build
}

windows() {
    windows-build
    export ORECART_EXE=$PWD/target/cross/x86_64-pc-windows-gnu/debug/orecart.exe
    export WINEPREFIX=$tools/wine WINEDEBUG=-all
    # Without these two, a new prefix would download them.
    WINEDLLOVERRIDES=mscoree,mshtml= wineboot --init 2>/dev/null
    x86_64-w64-mingw32-gcc -shared tests/counterparts/bcryptprimitives.c -ladvapi32 \
        -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll"
    # Started here, since Wine's services would otherwise hold a test's pipes open.
    wineserver --wait && wineserver --persistent && wineboot 2>/dev/null
    trap 'wineserver --kill' EXIT
    run_tests platform_windows
}

# Nothing is linked, so the C libraries need not be built.
macos() {
    local target=aarch64-apple-darwin library overrides=()
    for library in $(cargo metadata --locked --format-version 1 --filter-platform $target |
        grep -oE '"links":"(aws_lc|rustsecp256k1)[^"]*' | cut -d'"' -f4 | grep -v _rs_); do
        overrides+=(--config "target.$target.$library.include=''" --config "target.$target.$library.rustc-cfg=['universal', 'aws_lc_has_native_private_seed']")
    done
    cross $target check "${overrides[@]}" --features blake3/pure
}

[ $# -gt 0 ] || set -- intel rusticl arc windows macos
for platform in "$@"; do
    case $platform in
    intel | rusticl | arc | windows | windows-build | macos) "$platform" ;;
    *) echo "There is no platform $platform" >&2 && exit 2 ;;
    esac
done
