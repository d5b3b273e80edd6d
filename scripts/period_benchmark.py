#!/usr/bin/env python3
"""Measures `orecart mine -a kawpow` against a pool on loopback that goes from period to period.

It begins at the period that `bench` begins at. Prints one JSON object. Linux only.
Usage: period_benchmark.py ORECART PERIODS SECONDS_EACH [MINE OPTIONS...]
"""

import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from gauges import resident_mb
from mock_kawpow_pool import RESULTS
from pool_session import JsonSession, Ledger

FIRST_HEIGHT = 3_999_999
PERIOD_LENGTH = 3
# The seed only repeats what the height says.
NO_SEED = ""
# About one hash in 2^28.
DIFFICULTY = 1 / 16
# Memory has settled once a few kernels have been made and released.
SETTLED_PERIOD = 10


class Pool(JsonSession):
    """Accepts the login and every share."""

    def __init__(self, connection: socket.socket) -> None:
        self.has_share = threading.Event()
        super().__init__(connection, Ledger(), RESULTS)

    def judge(self, params: list[str]) -> bool:
        self.has_share.set()
        return True

    def announce(self, number: int, difficulty: float, clean: bool = True) -> None:
        height = FIRST_HEIGHT + PERIOD_LENGTH * number
        target = f"{int(2**224 / difficulty):064x}"
        job = [f"{number:x}", f"{height:064x}", NO_SEED, target, clean, height, "1b00c7e9"]
        self.send(id=None, method="mining.notify", params=job)


def bytes_in(folder: str) -> int:
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def measure(
    orecart: str, periods: int, seconds: float, options: list[str], cache: str
) -> dict[str, Any]:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(60)
    url = f"127.0.0.1:{listener.getsockname()[1]}"
    miner = subprocess.Popen(
        [orecart, "mine", "-a", "kawpow", "-o", url, "-u", "bench", "--json", *options],
        stdout=subprocess.PIPE,
        env=os.environ | {"ORECART_CACHE_DIR": cache},
    )
    assert miner.stdout
    events: list[dict[str, Any]] = []
    reader = threading.Thread(target=events.extend, args=(map(json.loads, miner.stdout),))
    reader.start()
    readings = []
    try:
        pool = Pool(listener.accept()[0])
        pool.announce(0, DIFFICULTY)
        if not pool.has_share.wait(120):
            sys.exit("no share came")
        for period in range(periods):
            pool.announce(period, DIFFICULTY)
            time.sleep(seconds)
            readings.append((round(resident_mb(miner.pid)), bytes_in(cache)))
    finally:
        miner.terminate()
        reader.join()

    summary = events[-1]
    memory, cache_bytes = zip(readings[min(SETTLED_PERIOD, periods - 1)], readings[-1])
    return {name: summary[name] for name in ("average_rate", "accepted", "hardware_errors")} | {
        "slowest_job_switch_ms": max(d["slowest_job_switch_ms"] for d in summary["devices"]),
        "resident_mb_early_and_late": memory,
        "cache_bytes_early_and_late": cache_bytes,
    }


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    orecart, periods, seconds, *options = sys.argv[1:]
    with tempfile.TemporaryDirectory() as cache:
        print(json.dumps(measure(orecart, int(periods), float(seconds), options, cache)))


if __name__ == "__main__":
    main()
