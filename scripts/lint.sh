#!/usr/bin/env bash
# Runs the formatters' checks and the linters on Debian or Ubuntu, after installing what they need.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/install.sh
. scripts/install.sh

need_packages build-essential shellcheck
need_python_packages ruff==0.17.8 mypy==2.5.0

cargo fmt --check
cargo clippy --locked --all-targets -- -D warnings
cargo clippy --locked --lib --no-default-features -- -D warnings
cargo clippy --locked --lib --features libfuzzer-sys -- --cfg fuzzing -D warnings
python3 scripts/imports.py
shellcheck -x .ci/run scripts/*.sh packaging/hiveos/*
ruff check
ruff format --check
mypy --strict scripts
