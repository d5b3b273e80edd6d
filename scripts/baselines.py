#!/usr/bin/env python3
"""Prints orecart's checked rates on this machine beside its peers' and the limits.

A peer that is given runs in turn with orecart, and the medians are compared. For any other, a
GPU's row has its stated figure. Stated figures and limits are those of an H100.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

Figures = dict[str, float]
PLOTTED_NONCES = 368_640
# Primecoin's rate climbs during a job, so a run lasts as long as one of mainnet.
PRIMECOIN_JOB_SECONDS = 60
# `bench` times a step by itself for a quarter of its --seconds. These runs have such a row.
STEP_FACTOR = 4
RUNS_WITH_STEPS = ("ethash", "kawpow", "signum", "primecoin")
PREFIXES = {"": 1.0, "k": 1e3, "M": 1e6, "G": 1e9}


@dataclass
class Row:
    name: str
    # The run that measures it, the field of that run's figures, and the field's value for one unit.
    run: str
    field: str
    scale: float
    unit: str
    peer: str
    stated: float | None = None
    limit: float | None = None

    def speed_over(self, ours: float, other: float) -> float:
        return other / ours if self.unit in ("s", "ms") else ours / other


# fmt: off
GPU_ROWS = [
    Row("sha256d", "sha256d", "rate", 1e9, "GH/s", "DiabloMiner", 7.38, 9.2),
    Row("scrypt", "scrypt", "rate", 1e6, "MH/s", "ccminer, mixing only", 9.08, 11.2),
    Row("blake3", "decred-blake3", "rate", 1e9, "GH/s", "gominer", 32.2, 44.5),
    Row("blake256", "decred-blake256", "rate", 1e9, "GH/s", "ccminer", 15.26, 19.7),
    Row("ethash", "ethash", "rate", 1e6, "MH/s", "ethminer", 352.3, 359),
    Row("ethash-dag", "ethash", "dag_seconds", 1, "s", "ethminer", 0.39),
    Row("ethash-cold", "ethash", "cold_seconds", 1, "s", "ethminer", 3.0),
    Row("ethash-stored", "ethash", "stored_seconds", 1, "s", ""),
    Row("kawpow", "kawpow", "rate", 1e6, "MH/s", "kawpowminer", 153, 189),
    Row("kawpow-dag", "kawpow", "dag_seconds", 1, "s", "kawpowminer", 1.15),
    Row("signum", "signum", "rate", 1e6, "M nonces/min", "signum-plotter, widened", 3.65, 5.3),
    Row("signum-process", "plot", "rate", 1e6, "M nonces/min", "signum-plotter", 0.76),
    Row("primecoin", "primecoin", "chains_per_day_by_passes", 1, "chains/day", "xpmclient, tuned", 148),
    Row("fermat-320", "primecoin", "fermat_320_bits_per_second", 1e6, "M/s", "xpmclient", 73.2, 162),
    Row("fermat-352", "primecoin", "fermat_352_bits_per_second", 1e6, "M/s", "xpmclient", 49.5, 123),
]
CPU_ROWS = [
    Row("cpu-sha256d", "sha256d", "rate", 1e6, "MH/s", "cpuminer-opt"),
    Row("cpu-scrypt", "scrypt", "rate", 1e3, "kH/s", "cpuminer-opt"),
    Row("cpu-blake3", "decred-blake3", "rate", 1e6, "MH/s", "blake3's hash_many"),
    Row("cpu-blake256", "decred-blake256", "rate", 1e6, "MH/s", "blake3's hash_many"),
    Row("cpu-ethash", "ethash", "rate", 1e3, "kH/s", "chfast/ethash"),
    Row("cpu-ethash-check", "ethash", "check_seconds", 1e-3, "ms", "chfast/ethash"),
    Row("cpu-kawpow", "kawpow", "rate", 1e3, "kH/s", "cpp-kawpow"),
    Row("cpu-kawpow-check", "kawpow", "check_seconds", 1e-3, "ms", "cpp-kawpow"),
    Row("cpu-signum", "signum", "rate", 1e3, "k nonces/min", "signum-plotter"),
    Row("cpu-signum-scan", "signum", "scoops_scanned_per_thread_second", 1e6, "M/s", "signum-miner"),
    Row("cpu-fermat", "primecoin", "fermat_320_bits_per_thread_second", 1e3, "k/s", "GMP"),
]
# fmt: on


def output_of(command: list[str], cache: str | None = None) -> str:
    environment = os.environ | ({"ORECART_CACHE_DIR": cache} if cache else {})
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return done.stdout


def bench(orecart: str, seconds: float, flags: list[str], cache: str | None = None) -> Figures:
    """`bench` fails unless the device's results were right, and as many as they should be."""
    command = [orecart, "bench", "--json", "--seconds", str(seconds), *flags]
    figures: Figures = json.loads(output_of(command, cache))
    return figures


def measure_gpu(options: argparse.Namespace, run: str) -> Figures:
    device = ["-d", options.gpu]
    if run == "plot":
        command = [options.orecart, "plot", "create", "--id", "1", "--discard"]
        began = time.monotonic()
        output_of([*command, "--nonces", str(PLOTTED_NONCES), *device])
        return {"rate": 60 * PLOTTED_NONCES / (time.monotonic() - began)}
    seconds = PRIMECOIN_JOB_SECONDS if run == "primecoin" else options.seconds
    flags = ["-a", run, *device]
    if run == "ethash":
        with tempfile.TemporaryDirectory() as cache:
            cold = bench(options.orecart, 1, flags, cache)
            stored = bench(options.orecart, seconds, flags, cache)
        return stored | {
            "cold_seconds": cold["cache_seconds"] + cold["dag_seconds"],
            "stored_seconds": stored["cache_seconds"] + stored["dag_seconds"],
        }
    return bench(options.orecart, seconds, flags)


def measure_cpu(options: argparse.Namespace, run: str) -> Figures:
    seconds = options.seconds * (STEP_FACTOR if run in RUNS_WITH_STEPS else 1)
    return bench(options.orecart, seconds, ["-a", run, "-d", "cpu", "-t", "1"])


def last_match(pattern: str, command: list[str]) -> re.Match[str]:
    matches = list(re.finditer(pattern, output_of(command)))
    if not matches:
        sys.exit(f"{' '.join(command)} printed no rate")
    return matches[-1]


def measure_peer(options: argparse.Namespace, row: Row) -> float | None:
    if command := dict(options.peer).get(row.name):
        return float(last_match(r"\d+(\.\d+)?", ["sh", "-c", command])[0])
    if options.cpuminer and row.peer == "cpuminer-opt":
        flags = f"-a {row.run} --benchmark -t 1 --no-color --time-limit {options.seconds + 2:.0f}"
        # Its running totals divide by whole seconds, and so are too high.
        found = last_match(
            r"Benchmark: ([\d.]+) ([kMG]?)[Hh]/s", [options.cpuminer, *flags.split()]
        )
        return float(found[1]) * PREFIXES[found[2]] / row.scale
    if options.signum_plotter and row.name == "cpu-signum":
        # Its figure includes setting up its buffer, so it gets four buffers' worth of nonces.
        flags = "-b -d -c 1 -i 1 -s 0 -n 2048 -m 128MiB -p"
        plotter = [options.signum_plotter, *flags.split(), tempfile.gettempdir()]
        return float(last_match(r"(\d+) nonces/m", plotter)[1]) / row.scale
    return None


def print_table(
    options: argparse.Namespace,
    rows: list[Row],
    measure: Callable[[argparse.Namespace, str], Figures],
) -> None:
    if not rows:
        return
    print("\n| Work | orecart | Range | Power | Peer | Speed against it | Share of the limit |")
    print("|---|---|---|---|---|---|---|")
    for run in dict.fromkeys(row.run for row in rows):
        own = [row for row in rows if row.run == run]
        rounds = [
            (measure(options, run), {row.name: measure_peer(options, row) for row in own})
            for _ in range(options.rounds)
        ]
        for row in own:
            ours = [figures[row.field] / row.scale for figures, _ in rounds]
            theirs = [figure for _, peers in rounds if (figure := peers[row.name]) is not None]
            # The power is that of a run's main figure, which its first row has.
            watts = [found["watts"] for found, _ in rounds if "watts" in found and row is own[0]]
            print_row(row, ours, median_if_any(watts), median_if_any(theirs))


def median_if_any(figures: list[float]) -> float | None:
    return statistics.median(figures) if figures else None


def three_digits(figure: float) -> str:
    return f"{float(f'{figure:.3g}'):g}"


def print_row(row: Row, runs: list[float], watts: float | None, measured: float | None) -> None:
    ours = statistics.median(runs)
    peer, origin = (measured, "measured") if measured else (row.stated, "stated")
    ratio = row.speed_over(ours, peer) if peer else None
    cells = [
        f"`{row.name}`",
        f"{three_digits(ours)} {row.unit}",
        f"{three_digits(min(runs))} to {three_digits(max(runs))}",
        f"{watts:.0f} W" if watts else "",
        f"{three_digits(peer)}, {row.peer} ({origin})" if peer else "",
        f"{ratio:.2f}x" if ratio else "",
        f"{ours / row.limit:.0%}" if row.limit else "",
    ]
    print("|", " | ".join(cells), "|", flush=True)


def peer_command(text: str) -> tuple[str, str]:
    name, _, command = text.partition("=")
    names = [row.name for row in GPU_ROWS + CPU_ROWS]
    if name not in names or not command:
        raise argparse.ArgumentTypeError(f"give ROW=COMMAND, with one of: {', '.join(names)}")
    return name, command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orecart", help="a release build")
    parser.add_argument("--gpu", help="its index in `orecart devices` (default: the first GPU)")
    parser.add_argument("--rows", default="", help="a regular expression for the rows to measure")
    parser.add_argument("--seconds", type=float, default=15, help="for each run (default: 15)")
    parser.add_argument("--rounds", type=int, default=3, help="runs of each (default: 3)")
    parser.add_argument("--cpuminer", metavar="BINARY", help="cpuminer-opt")
    parser.add_argument("--signum-plotter", metavar="BINARY")
    parser.add_argument(
        "--peer",
        metavar="ROW=COMMAND",
        type=peer_command,
        action="append",
        default=[],
        help="a shell command whose last printed number is the peer's figure, in the row's unit",
    )
    options = parser.parse_args()
    devices = [
        json.loads(line) for line in output_of([options.orecart, "devices", "--json"]).splitlines()
    ]
    gpus = [device["device"] for device in devices if device["kind"] == "gpu"]
    options.gpu = options.gpu or next(iter(gpus), None)
    for device in devices:
        if device["device"] in (options.gpu, "cpu"):
            print(f"{device['kind']}: {device['name']}")
    gpu_rows = [row for row in GPU_ROWS if options.gpu and re.search(options.rows, row.name)]
    cpu_rows = [row for row in CPU_ROWS if re.search(options.rows, row.name)]
    if not gpu_rows + cpu_rows:
        parser.error("--rows matches no row that this machine can measure")
    print_table(options, gpu_rows, measure_gpu)
    print_table(options, cpu_rows, measure_cpu)


if __name__ == "__main__":
    main()
