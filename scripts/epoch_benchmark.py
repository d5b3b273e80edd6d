#!/usr/bin/env python3
"""Measures the hashing that an Ethash epoch change costs, against a node on loopback.

Usage: epoch_benchmark.py ORECART [FLAG...]

The node offers epoch 400 and then 401, with a target that is never met. It needs a GPU and Linux.
"""

import json
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from usage import arguments

SEEDS = {
    400: "312b6007e9a1bb08b78dad2afdce476501adb039bc29ea6c27ede523fe87d3d4",
    401: "1a9bd545e4ca424524235cc6ea30547f72fa9d23980c189595c550d191f5a587",
}
SECONDS_BEFORE = 10
SECONDS_AFTER = 2
# More than a CPU makes before it has a DAG.
MIN_RATE = 1e6


class Node(BaseHTTPRequestHandler):
    epoch = 400

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        work = [f"0x{Node.epoch:064x}", f"0x{SEEDS[Node.epoch]}", "0x1"]
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"id": 1, "result": work}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    orecart, *options = arguments(__doc__, 1)
    node = HTTPServer(("127.0.0.1", 0), Node)
    threading.Thread(target=node.serve_forever, daemon=True).start()
    command = [orecart, "mine", "-a", "ethash", "-o", f"http://127.0.0.1:{node.server_port}"]
    miner = subprocess.Popen([*command, "--json", *options], stdout=subprocess.PIPE, text=True)
    time.sleep(SECONDS_BEFORE)
    Node.epoch = 401
    time.sleep(SECONDS_AFTER)
    status = Path(f"/proc/{miner.pid}/status").read_text()
    peak_kib = int(status.split("VmHWM:")[1].split()[0])
    miner.terminate()
    summary = json.loads(miner.communicate()[0].splitlines()[-1])

    if summary["average_rate"] < MIN_RATE:
        sys.exit("no GPU was mining in time")
    switch_ms = max(device["slowest_job_switch_ms"] for device in summary["devices"])
    print(f"from the new epoch's job to its first launch: {switch_ms:.0f} ms")
    print(f"average rate: {summary['average_rate'] / 1e6:.1f} MH/s")
    print(f"hardware errors: {summary['hardware_errors']}")
    print(f"peak resident memory: {peak_kib / 1024:.0f} MiB")


if __name__ == "__main__":
    main()
