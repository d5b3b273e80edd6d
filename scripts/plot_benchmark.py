#!/usr/bin/env python3
"""Plots to a disk in turn with `dd`, and has the CPU compare every byte of the plot. Linux only.

Usage: plot_benchmark.py ORECART DIR NONCES [OPTIONS OF `plot create`...]
"""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass

from gauges import bytes_written
from usage import arguments

NONCE_BYTES = 256 << 10
DD_BLOCK_BYTES = 16 << 20


@dataclass
class Run:
    seconds: float
    # Until it has written as much as one of dd's blocks.
    start_up_seconds: float
    peak_mib: float


def measure(command: list[str]) -> Run:
    began = time.monotonic()
    pid = os.posix_spawnp(command[0], command, os.environ)
    start_up = 0.0
    while not (ended := os.wait4(pid, os.WNOHANG))[0]:
        if not start_up and bytes_written(pid) >= DD_BLOCK_BYTES:
            start_up = time.monotonic() - began
        time.sleep(0.01)
    _, status, usage = ended
    if status != 0:
        sys.exit(f"{' '.join(command)} failed")
    return Run(time.monotonic() - began, start_up, usage.ru_maxrss / 1024)


def dd_seconds(disk: str, size: int) -> float:
    with tempfile.TemporaryDirectory(dir=disk) as folder:
        amount = [f"bs={DD_BLOCK_BYTES}", f"count={size}", "iflag=count_bytes"]
        output = [f"of={folder}/zeros", "oflag=direct", "conv=fsync", "status=none"]
        return measure(["dd", "if=/dev/zero", *amount, *output]).seconds


def main() -> None:
    orecart, disk, nonces, *options = arguments(__doc__, 3)
    size = int(nonces) * NONCE_BYTES
    before = dd_seconds(disk, size)
    with tempfile.TemporaryDirectory(dir=disk) as folder:
        create = [orecart, "plot", "create", "--id", "1", "--nonces", nonces, *options, folder]
        plotting = measure(create)
        subprocess.run([orecart, "plot", "verify", "-d", "cpu", folder], check=True)
    after = dd_seconds(disk, size)
    print(f"plotting: {plotting.seconds:.1f} s, {plotting.start_up_seconds:.1f} of them start-up")
    print(f"its peak resident memory: {plotting.peak_mib:.0f} MiB")
    print(f"dd with direct I/O: {before:.1f} s before, and {after:.1f} s after")


if __name__ == "__main__":
    main()
