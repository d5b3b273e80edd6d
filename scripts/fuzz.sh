#!/usr/bin/env bash
# Fuzzes the parsers with libFuzzer, on stable Rust. It needs a C++ compiler.
# Usage: scripts/fuzz.sh [SECONDS_EACH [TARGET...]]
# Each target's corpus, log and findings stay in target/fuzz/TARGET, and the next run goes on from there.
set -euo pipefail
cd "$(dirname "$0")/.."

seconds=${1:-30}
[[ $seconds =~ ^[1-9][0-9]*$ ]] || { echo "usage: $0 [SECONDS_EACH [TARGET...]]" >&2; exit 2; }
folder=${CARGO_TARGET_DIR:-target}/fuzz
fuzzer=$folder/fuzzer
mkdir -p "$folder"

# The library is built as a program, so that the hashing that no target reaches is left out.
# Only it is instrumented, and its dependencies are those of an ordinary build.
built=$(cargo rustc --locked --lib --crate-type bin --features libfuzzer-sys/link_libfuzzer \
    --message-format json-render-diagnostics -- --cfg fuzzing -C opt-level=1 -C overflow-checks=on \
    -C passes=sancov-module -Cllvm-args=-sanitizer-coverage-{level=3,inline-8bit-counters,pc-table,trace-compares} |
    sed -n '/"crate_types":\["bin"\],"name":"orecart"/s/.*"filenames":\["\([^"]*\)".*/\1/p')
cp "$built" "$fuzzer"
# Cargo has put it in the miner's place, where it must not be taken for the miner.
rm "$built"

mapfile -t known < <(env -u FUZZ_TARGET "$fuzzer" 2>/dev/null)
targets=("${@:2}")
[ ${#targets[@]} -gt 0 ] || targets=("${known[@]}")
for target in "${targets[@]}"; do
    [[ " ${known[*]} " == *" $target "* ]] || { echo "the targets are: ${known[*]}" >&2; exit 2; }
done

status=0
row() { printf '%-20s %10s %12s %10s  %s\n' "$@"; }
edges() { sed -n "s/^#[0-9]*\t$1 *cov: \([0-9]*\).*/\1/p" "$log" | tail -n 1; }
row target runs 'first edges' 'last edges' ''
for target in "${targets[@]}"; do
    corpus=$folder/$target/corpus log=$folder/$target/log verdict=ok
    mkdir -p "$corpus"
    FUZZ_TARGET=$target FUZZ_SEEDS=$corpus "$fuzzer" "$corpus" -artifact_prefix="$folder/$target/" \
        -max_total_time="$seconds" -max_len=20000 -len_control=50 -timeout=20 -rss_limit_mb=1024 \
        -print_final_stats=1 >"$log" 2>&1 || { verdict="FAILED: see $log" status=1; }
    row "$target" "$(sed -n 's/^stat::number_of_executed_units: *//p' "$log")" \
        "$(edges INITED)" "$(edges '[A-Za-z]*')" "$verdict"
done
exit $status
