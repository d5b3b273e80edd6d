#!/usr/bin/env python3
"""Measures what monitoring costs. `bench`, which reads no sensor and serves nothing, takes turns
with a `mine` whose every API is read ten times a second. Its pool is on loopback.

Usage: monitoring_benchmark.py ORECART SECONDS ROUNDS [DEVICE OPTIONS...]
"""

import json
import socket
import statistics
import subprocess
import sys
import time

from mock_pool import Session
from pool_session import Ledger, free_port
from usage import arguments

READ_PERIOD = 0.1
DIFFICULTY = 1.0
REQUESTS = {
    "--api-bind": [
        f"GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n" for path in ("/api/v1/status", "/metrics")
    ],
    "--cgminer-api": ['{"command": "devs"}'],
    "--claymore-api": ['{"id": 0, "method": "miner_getstat1"}\n'],
}


def read(port: int, request: str) -> None:
    with socket.create_connection(("127.0.0.1", port), timeout=5) as connection:
        connection.sendall(request.encode())
        if not connection.recv(1 << 20):
            sys.exit(f"no answer to {request!r}")


def unmonitored_rate(orecart: str, seconds: str, options: list[str]) -> float:
    command = [orecart, "bench", "-a", "sha256d", "--json", "--seconds", seconds, *options]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    return sum(float(json.loads(line)["rate"]) for line in lines)


def monitored_rate(orecart: str, seconds: str, options: list[str]) -> float:
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(30)
    ports = {flag: free_port() for flag in REQUESTS}
    command = [orecart, "mine", "-o", f"bench@127.0.0.1:{listener.getsockname()[1]}", "--json"]
    command += [f"{flag}={port}" for flag, port in ports.items()] + options
    miner = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        pool = Session(listener.accept()[0], Ledger())
        # The login must be over before the job comes.
        time.sleep(1)
        pool.announce(0, DIFFICULTY)
        end = time.monotonic() + float(seconds)
        while time.monotonic() < end:
            for flag, port in ports.items():
                for request in REQUESTS[flag]:
                    read(port, request)
            time.sleep(READ_PERIOD)
    finally:
        miner.terminate()
    return float(json.loads(miner.communicate()[0].splitlines()[-1])["average_rate"])


def main() -> None:
    orecart, seconds, rounds, *options = arguments(__doc__, 3)
    costs = []
    for _ in range(int(rounds)):
        without = unmonitored_rate(orecart, seconds, options)
        monitored = monitored_rate(orecart, seconds, options)
        costs.append(1 - monitored / without)
        print(f"{without:.5g} H/s without, {monitored:.5g} with: {costs[-1]:.2%}", flush=True)
    print(f"mean cost: {statistics.mean(costs):.2%}")


if __name__ == "__main__":
    main()
