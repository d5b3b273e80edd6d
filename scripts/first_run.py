#!/usr/bin/env python3
"""Measures what a fresh install gives on a GPU: its rate against the tuned one, and its start.

Usage: first_run.py ORECART [ALGORITHM...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time

from usage import arguments

ALGORITHMS = [
    "sha256d",
    "scrypt",
    "decred-blake3",
    "decred-blake256",
    "ethash",
    "kawpow",
    "primecoin",
]
BENCH_SECONDS = 3


def run(command: list[str]) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def rate(orecart: str, algorithm: str) -> float:
    lines = run([orecart, "bench", "-a", algorithm, "--json", "--seconds", str(BENCH_SECONDS)])
    return sum(float(json.loads(line)["rate"]) for line in lines.splitlines())


def seconds_to_first_work(orecart: str, algorithm: str) -> float:
    command = [orecart, "mine", "--local", "-a", algorithm, "--json", "--status-interval", "0.02"]
    began = time.monotonic()
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as miner:
        for line in miner.stdout or []:
            if json.loads(line).get("average_rate", 0) > 0:
                took = time.monotonic() - began
                miner.kill()
                return took
    sys.exit(f"{' '.join(command)} ended before it had searched anything")


def main() -> None:
    orecart, *algorithms = arguments(__doc__, 1)
    print("| Algorithm | First start | Later starts | Rate against that after `tune` |")
    print("|---|---|---|---|")
    for algorithm in algorithms or ALGORITHMS:
        with tempfile.TemporaryDirectory() as cache:
            os.environ["ORECART_CACHE_DIR"] = cache
            first, later = (seconds_to_first_work(orecart, algorithm) for _ in range(2))
            fresh = rate(orecart, algorithm)
            run([orecart, "tune", "-a", algorithm])
            share = fresh / rate(orecart, algorithm)
        print(f"| `{algorithm}` | {first:.1f} s | {later:.1f} s | {share:.1%} |", flush=True)


if __name__ == "__main__":
    main()
