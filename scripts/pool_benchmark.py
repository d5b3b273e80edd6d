#!/usr/bin/env python3
"""Measures `orecart mine` against a pool on loopback that sends a new job every second.

Every share is judged with hashlib. Prints one JSON object, and fails if a share was bad.
Usage: pool_benchmark.py ORECART SECONDS DIFFICULTY [MINE OPTIONS...]
"""

import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import Any

VERSION, BITS, TIME, MASK = 0x20000000, 0x17034219, 0x66221BDF, 0x1FFFE000
EXTRANONCE = "0badcafe"
WARM_UP_SECONDS = 2


def sha256d(data: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


class Pool:
    def __init__(self, connection: socket.socket, difficulty: float) -> None:
        self.connection = connection
        self.difficulty = difficulty
        self.sending = threading.Lock()
        self.hashes: set[bytes] = set()
        self.bad_shares = 0

    def send(self, **message: Any) -> None:
        with self.sending:
            self.connection.sendall(json.dumps(message).encode() + b"\n")

    def announce(self, number: int) -> None:
        """The job's id is also the start of its coinbase."""
        job = f"{number:08x}"
        words = [f"{word:08x}" for word in (VERSION, BITS, TIME)]
        params = [job, "00" * 32, job, "ff", [], *words, True]
        self.send(id=None, method="mining.set_difficulty", params=[self.difficulty])
        self.send(id=None, method="mining.notify", params=params)

    def judge(self, params: list[str]) -> bool:
        _, job, extranonce, *words = params
        stamp, nonce, version_bits = (int(word, 16) for word in words)
        header = (VERSION | version_bits & MASK).to_bytes(4, "little") + bytes(32)
        header += sha256d(bytes.fromhex(job + EXTRANONCE + extranonce + "ff"))
        header += b"".join(word.to_bytes(4, "little") for word in (stamp, BITS, nonce))
        digest = sha256d(header)
        target = (0xFFFF << 208) / self.difficulty
        good = int.from_bytes(digest, "little") <= target and digest not in self.hashes
        self.hashes.add(digest)
        self.bad_shares += not good
        return good

    def serve(self) -> None:
        results = {
            "mining.configure": {"version-rolling": True, "version-rolling.mask": f"{MASK:08x}"},
            "mining.subscribe": [[], EXTRANONCE, 4],
            "mining.authorize": True,
        }
        for line in self.connection.makefile():
            request = json.loads(line)
            result = results.get(request["method"]) or self.judge(request["params"])
            self.send(id=request["id"], result=result, error=None)


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_mb(pid: int) -> float:
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


def main() -> int:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    orecart, seconds, difficulty, *options = sys.argv[1:]
    listener = socket.create_server(("127.0.0.1", 0))
    listener.settimeout(30)
    url = f"127.0.0.1:{listener.getsockname()[1]}"
    command = [orecart, "mine", "-o", url, "-u", "bench", "--json", *options]
    miner = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    assert miner.stdout
    events: list[dict[str, Any]] = []
    reader = threading.Thread(target=events.extend, args=(map(json.loads, miner.stdout),))
    reader.start()
    pool = Pool(listener.accept()[0], float(difficulty))
    threading.Thread(target=pool.serve, daemon=True).start()

    readings = []
    for number in range(WARM_UP_SECONDS + int(seconds)):
        pool.announce(number)
        readings.append(cpu_seconds(miner.pid))
        time.sleep(1)
    cpu = (cpu_seconds(miner.pid) - readings[WARM_UP_SECONDS]) / int(seconds)
    memory = resident_mb(miner.pid)
    miner.terminate()
    reader.join()

    summary = events[-1]
    report = {name: summary[name] for name in ("average_rate", "accepted", "stale")}
    report |= {
        "bad_shares": pool.bad_shares,
        "hardware_errors": summary["hardware_errors"],
        "slowest_job_switch_ms": max(d["slowest_job_switch_ms"] for d in summary["devices"]),
        "cpu_percent": round(100 * cpu, 1),
        "resident_mb": round(memory),
    }
    print(json.dumps(report))
    return int(pool.bad_shares > 0)


if __name__ == "__main__":
    sys.exit(main())
