#!/usr/bin/env bash
# Runs every test on Debian or Ubuntu, after installing what they need. Arguments go to the test runner.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/install.sh
. scripts/install.sh

need_packages build-essential ocl-icd-libopencl1 pocl-opencl-icd oclgrind valgrind tmux jq curl

# scripts/platforms.sh runs these.
skipped=(--skip platform_)

# Leaves out the tests whose names hold $1, for the reason in $2. In CI everything must run.
leave_out() {
    if [ -n "${CI:-}" ]; then
        echo "Cannot run the $1 tests: $2" >&2
        exit 1
    fi
    echo "Leaving out the $1 tests: $2"
    skipped+=(--skip "$1")
}

{ need_packages clang-15 rocm-device-libs && [ -d "/usr/lib/$(uname -m)-linux-gnu/amdgcn/bitcode" ]; } ||
    leave_out amdgcn_ "this system has no rocm-device-libs package for clang-15."
need_packages litecoind || leave_out litecoind_ "this system has no litecoind package."
need_python_packages py-bitcoinkernel==0.1.0a5 || leave_out bitcoinkernel_ "py-bitcoinkernel did not install."
need_python_packages ethash==1.1.0 || leave_out ethash_judge "the ethash package did not install."
need_python_packages pyasic==0.79.0 pyethminer==0.4.0 || leave_out api_clients "pyasic and pyethminer did not install."
need_packages chromium || leave_out chromium "this system has no chromium package."
need_packages prometheus || leave_out prometheus_ "this system has no prometheus package."
need_packages systemd || leave_out systemd_ "this system has no systemd package."
need_conda_package actionlint actionlint=1.7.12 || leave_out actionlint_ "actionlint did not install."
export PATH=$tools/actionlint/bin:$PATH
need_node_package foundation-stratum@0.0.42 || leave_out foundation_stratum "the pool server did not install."
{ need_packages capnproto libcapnp-dev && need_crate pool_sv2@0.7.0; } ||
    leave_out pool_sv2_ "Stratum V2's reference pool did not build."

# These depend on the machine rather than on anything that could be installed.
if [ -z "${ORECART_VECTORS:-}" ]; then
    echo "Leaving out the vectors_ tests: ORECART_VECTORS does not name a folder of known answers."
    skipped+=(--skip vectors_)
fi
if ! grep -qs '^0*1 ' /proc/net/if_inet6; then
    echo "Leaving out the ipv6_ tests: loopback has no IPv6 address."
    skipped+=(--skip ipv6_)
fi
if ! grep -qsw avx2 /proc/cpuinfo; then
    echo "Leaving out the valgrind_ tests: this processor has no AVX2."
    skipped+=(--skip valgrind_)
fi
if ! unshare -rm true 2>/dev/null; then
    echo "Leaving out the unshare_ tests: this system allows no mount namespace."
    skipped+=(--skip unshare_)
fi

# Miners hash at nice 10, and other tests must not starve them.
nice -n 9 cargo test --locked --no-fail-fast -- --include-ignored "${skipped[@]}" "$@"
