#!/usr/bin/env python3
"""Measures `orecart mine` against a pool on loopback that sends a new job every second.

Every share is judged with hashlib. Prints one JSON object, and fails if a share was bad.
Usage: pool_benchmark.py ORECART SECONDS DIFFICULTY [MINE OPTIONS...]
"""

import json
import socket
import subprocess
import sys
import threading
import time
from typing import Any

from gauges import cpu_seconds, resident_mb
from mock_pool import Session
from pool_session import Ledger
from usage import arguments

WARM_UP_SECONDS = 2


def main() -> int:
    orecart, seconds, difficulty, *options = arguments(__doc__, 3)
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(30)
    url = f"127.0.0.1:{listener.getsockname()[1]}"
    command = [orecart, "mine", "-o", url, "-u", "bench", "--json", *options]
    miner = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert miner.stdout
    events: list[dict[str, Any]] = []
    reader = threading.Thread(target=events.extend, args=(map(json.loads, miner.stdout),))
    reader.start()
    pool = Session(listener.accept()[0], Ledger())

    readings = []
    for number in range(WARM_UP_SECONDS + int(seconds)):
        pool.announce(number, float(difficulty))
        readings.append(cpu_seconds(miner.pid))
        time.sleep(1)
    cpu = (cpu_seconds(miner.pid) - readings[WARM_UP_SECONDS]) / int(seconds)
    memory = resident_mb(miner.pid)
    miner.terminate()
    reader.join()

    summary = events[-1]
    report = {name: summary[name] for name in ("average_rate", "accepted", "stale")}
    report |= {
        "bad_shares": pool.ledger.bad_shares(),
        "hardware_errors": summary["hardware_errors"],
        "slowest_job_switch_ms": max(d["slowest_job_switch_ms"] for d in summary["devices"]),
        "cpu_percent": round(100 * cpu, 1),
        "resident_mb": round(memory),
    }
    print(json.dumps(report))
    return int(pool.ledger.bad_shares() > 0)


if __name__ == "__main__":
    sys.exit(main())
