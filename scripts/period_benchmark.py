#!/usr/bin/env python3
"""Measures `orecart mine -a kawpow` against a pool on loopback that goes from period to period.

The rate is that of the 12 periods of `bench`. Memory is then watched up to period PERIODS, each of
which lasts until it has a share. Prints one JSON object. It needs a GPU and Linux.
Usage: period_benchmark.py ORECART PERIODS [MINE OPTIONS...]
"""

import json
import os
import queue
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

from gauges import resident_mb
from mock_kawpow_pool import RESULTS
from pool_session import JsonSession, Ledger
from usage import arguments

FIRST_HEIGHT = 3_999_999
PERIOD_LENGTH = 3
# The seed only repeats what the height says.
NO_SEED = ""
# About one hash in 2^28, and in 2^23.
DIFFICULTY = 1 / 16
QUICK_DIFFICULTY = 1 / 512
TIMED_PERIODS = 12
SECONDS_EACH = 4
# The card reaches its power limit meanwhile, and builds the next epoch's DAG, as it does once in days.
WARM_UP_SECONDS = 14

Event = dict[str, Any]


class Pool(JsonSession):
    """Accepts the login and every share."""

    def __init__(self, connection: socket.socket) -> None:
        self.shares: queue.Queue[str] = queue.Queue()
        super().__init__(connection, Ledger(), RESULTS)

    def judge(self, params: list[str]) -> bool:
        self.shares.put(params[1])
        return True

    def announce(self, number: int, difficulty: float, clean: bool = True) -> None:
        height = FIRST_HEIGHT + PERIOD_LENGTH * number
        target = f"{int(2**224 / difficulty):064x}"
        job = [f"{number:x}", f"{height:064x}", NO_SEED, target, clean, height, "1b00c7e9"]
        self.send(id=None, method="mining.notify", params=job)

    def get_share(self, period: int, difficulty: float) -> None:
        self.announce(period, difficulty)
        while self.shares.get(timeout=120) != f"{period:x}":
            pass


def last_status(events: list[Event]) -> Event:
    return next(event for event in reversed(events) if "average_rate" in event)


def rate_between(events: list[Event], first: Event, last: Event) -> float:
    """A status has the average since the first launch."""
    began = next(event["seconds"] for event in events if event.get("average_rate"))
    early, late = (status["average_rate"] * (status["seconds"] - began) for status in (first, last))
    return float((late - early) / (last["seconds"] - first["seconds"]))


def bytes_in(folder: str) -> int:
    return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())


def measure(orecart: str, periods: int, options: list[str], cache: str) -> dict[str, Any]:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(60)
    url = f"bench@127.0.0.1:{listener.getsockname()[1]}"
    miner = subprocess.Popen(
        [orecart, "mine", "-a", "kawpow", "-o", url, "--json", "--status-interval=0.1", *options],
        stdout=subprocess.PIPE,
        env=os.environ | {"ORECART_CACHE_DIR": cache},
    )
    assert miner.stdout
    events: list[Event] = []
    reader = threading.Thread(target=events.extend, args=(map(json.loads, miner.stdout),))
    reader.start()
    try:
        pool = Pool(listener.accept()[0])
        pool.get_share(0, DIFFICULTY)
        time.sleep(WARM_UP_SECONDS)
        first = last_status(events)
        for period in range(TIMED_PERIODS):
            pool.announce(period, DIFFICULTY)
            time.sleep(SECONDS_EACH)
        last = last_status(events)
        readings = [(round(resident_mb(miner.pid)), bytes_in(cache))]
        for period in range(TIMED_PERIODS, periods):
            pool.get_share(period, QUICK_DIFFICULTY)
        readings.append((round(resident_mb(miner.pid)), bytes_in(cache)))
    finally:
        miner.terminate()
        reader.join()

    memory, cache_bytes = zip(*readings)
    return {
        "rate": rate_between(events, first, last),
        "slowest_job_switch_ms": max(d["slowest_job_switch_ms"] for d in last["devices"]),
        "hardware_errors": events[-1]["hardware_errors"],
        "resident_mb_early_and_late": memory,
        "cache_bytes_early_and_late": cache_bytes,
    }


def main() -> None:
    orecart, periods, *options = arguments(__doc__, 2)
    with tempfile.TemporaryDirectory() as cache:
        print(json.dumps(measure(orecart, int(periods), options, cache)))


if __name__ == "__main__":
    main()
