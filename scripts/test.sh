#!/usr/bin/env bash
# Runs every test on Debian or Ubuntu, after installing what they need. Arguments go to the test runner.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/install.sh
. scripts/install.sh

need_packages build-essential ocl-icd-libopencl1 pocl-opencl-icd oclgrind

skipped=()
if [ -z "${ORECART_VECTORS:-}" ]; then
    echo "ORECART_VECTORS is not set: leaving out the tests that read known answers from that folder."
    skipped+=(--skip vectors_)
fi

cargo test --locked --no-fail-fast -- --include-ignored "${skipped[@]}" "$@"
