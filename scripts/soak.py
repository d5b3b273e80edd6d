#!/usr/bin/env python3
"""Mines for two loopback pools that send ten jobs a second and keep failing.

Fails if the miner's memory, threads or descriptors grow, if a share is invalid or sent twice, or
if too little happened to tell. Nothing is timed, so the machine may be busy.
"""

import argparse
import http.client
import itertools
import json
import random
import socket
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from statistics import median
from typing import Any

import gauges
from mock_pool import Ledger, Session

JOB_PERIOD = 0.1
SHARES_PER_SECOND = 100
FAULTS = ("drop", "silence", "garbage", "refusal")
PATIENCE = 60
# Each gauge, and how far its median may rise from the middle third of the run to the last. The
# miner's tables of recent shares fill up to about 4 MB, and up to three connections come and go.
GAUGES = {
    "resident MB": (gauges.resident_mb, 3),
    "threads": (gauges.threads, 0),
    "descriptors": (gauges.descriptors, 3),
}


class FailingPool:
    def __init__(self, rank: int, seed: int, longest_session: float) -> None:
        self.random = random.Random(f"{seed} {rank}")
        self.longest_session = longest_session
        self.job_numbers = itertools.count(rank << 28)
        self.difficulty = 1e-5
        self.ledger = Ledger()
        self.faults: Counter[str] = Counter()
        # Keeps the port ours while nothing listens on it.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.address = self.reservation.getsockname()
        self.listener = socket.create_server(self.address, reuse_port=True)
        threading.Thread(target=self.run, daemon=True).start()

    def schedule(self) -> Iterator[tuple[float, str, random.Random]]:
        """How long each session works, how it ends, and its own random numbers."""
        while True:
            for fault in self.random.sample(FAULTS, len(FAULTS)):
                seconds = self.random.uniform(0.2, 1) * self.longest_session
                yield seconds, fault, random.Random(self.random.random())

    def run(self) -> None:
        for seconds, fault, chance in self.schedule():
            session = Session(self.listener.accept()[0], self.ledger)
            self.send_jobs(session, seconds, chance)
            # The miner leaves a backup that it no longer needs.
            if session.reader.is_alive():
                self.fail(session, fault, chance)
                self.faults[fault] += 1
            session.close()

    def send_jobs(self, session: Session, seconds: float, chance: random.Random) -> None:
        began, number = time.monotonic(), next(self.job_numbers)
        for nth in range(1, round(seconds / JOB_PERIOD) + 1):
            session.announce(number, self.difficulty, clean=chance.random() < 0.03)
            session.reader.join(began + nth * JOB_PERIOD - time.monotonic())
            # One job in twenty is sent again, which invites duplicates.
            if chance.random() > 0.05:
                number = next(self.job_numbers)

    def fail(self, session: Session, fault: str, chance: random.Random) -> None:
        if fault == "silence":
            session.is_silent = True
            session.reader.join(PATIENCE)
        elif fault == "garbage":
            session.write(chance.randbytes(20_000))
            session.reader.join(PATIENCE)
        elif fault == "refusal":
            self.listener.close()
            session.close()
            time.sleep(chance.uniform(3, 10))
            self.listener = socket.create_server(self.address, reuse_port=True)


class Miner:
    def __init__(self, orecart: str, pools: list[FailingPool], options: list[str]) -> None:
        # Its many threads must not starve the pools.
        command = ["nice", "-n", "19", orecart, "mine", "--json", "--api-bind", "127.0.0.1:0"]
        command += [f"--url=soak@127.0.0.1:{pool.address[1]}" for pool in pools]
        command += ["--timeout", "3", "--work-timeout", "3", "--retry-delay", "0.1", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.api = ""
        self.events: Counter[str] = Counter()
        self.last_event: dict[str, Any] = {}
        self.log_end: deque[bytes] = deque(maxlen=10)
        self.readers = [threading.Thread(target=read) for read in (self.read_events, self.read_log)]
        for reader in self.readers:
            reader.start()

    def read_events(self) -> None:
        for event in map(json.loads, self.process.stdout or []):
            self.events[event["event"]] += 1
            self.last_event = event
            if event["event"] == "note" and event["text"].startswith("the web page is at"):
                self.api = event["text"].rpartition("/")[2]

    def read_log(self) -> None:
        self.log_end.extend(self.process.stderr or [])

    def get(self, path: str) -> bytes | None:
        if not self.api:
            return None
        connection = http.client.HTTPConnection(self.api, timeout=10)
        try:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.read() if response.status == 200 else None
        except (OSError, http.client.HTTPException):
            return None
        finally:
            connection.close()

    def stop(self) -> int:
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            self.process.kill()
        for reader in self.readers:
            reader.join()
        return self.process.wait()


Thirds = list[list[dict[str, float]]]


def watch(miner: Miner, pools: list[FailingPool], seconds: float) -> tuple[Thirds, Counter[str]]:
    """Reads the gauges and the API every second. Returns the readings, and how the polls went."""
    thirds: Thirds = [[], [], []]
    polls: Counter[str] = Counter()
    began, pid = time.monotonic(), miner.process.pid
    while (elapsed := time.monotonic() - began) < seconds:
        if miner.process.poll() is not None:
            status_line = f"the miner ended with status {miner.stop()}:\n"
            sys.exit(status_line + "".join(map(bytes.decode, miner.log_end)))
        reading = {name: read(pid) for name, (read, _) in GAUGES.items()}
        thirds[int(3 * elapsed / seconds)].append(reading)
        time.sleep(1)
        status, metrics = miner.get("/api/v1/status"), miner.get("/metrics")
        polls["answered" if status and metrics else "unanswered"] += 1
        if status:
            rate = max(json.loads(status)["miners"][0]["average_rate"], 1e4)
            for pool in pools:
                pool.difficulty = rate / SHARES_PER_SECOND / 2**32
    return thirds, polls


def growth(thirds: Thirds) -> Iterator[str]:
    """Prints the gauges, and yields a complaint for each that grew."""
    if not all(thirds):
        yield "the run was too short"
        return
    print(f"{'median of':<12}{'1st third':>11}{'2nd third':>11}{'3rd third':>11}{'peak':>11}")
    for name, (_, slack) in GAUGES.items():
        row = [median(reading[name] for reading in third) for third in thirds]
        row.append(max(reading[name] for third in thirds for reading in third))
        print(f"{name:<12}" + "".join(f"{round(value, 1):>11g}" for value in row))
        if row[2] > row[1] + slack:
            yield f"{name} grew"


def listed(counts: Counter[str], *names: str) -> str:
    return ", ".join(f"{counts[name]} {name}" for name in names)


def misconduct(miner: Miner, pools: list[FailingPool], polls: Counter[str]) -> Iterator[str]:
    """Prints what happened, and yields a complaint for each thing that is wrong with it."""
    for rank, pool in enumerate(pools):
        shares = listed(pool.ledger.counts, "good", "invalid", "duplicate")
        print(f"pool {rank}: shares {shares}; faults {listed(pool.faults, *FAULTS)}")
        if pool.ledger.bad_shares():
            yield f"pool {rank} got bad shares"
        if not pool.ledger.counts["good"]:
            yield f"pool {rank} got no share"
    troubles = ("hardware_error", "device_failed", "device_hung")
    print(f"events: {listed(miner.events, 'job', 'disconnected', *troubles)}")
    print(f"API polls: {listed(polls, 'answered', 'unanswered')}")
    yield from (f"there was a {name} event" for name in troubles if miner.events[name])
    yield from (f"no {fault} was tried" for fault in FAULTS if not pools[0].faults[fault])
    if polls["answered"] <= polls["unanswered"]:
        yield "the API seldom answered"
    summary = miner.last_event
    if summary.get("event") != "summary":
        yield "there was no summary"
        return
    print(f"miner: {listed(Counter(summary), 'accepted', 'rejected', 'stale')}")
    if summary["accepted"] > sum(pool.ledger.counts["good"] for pool in pools):
        yield "the miner counts shares that no pool accepted"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orecart", metavar="BINARY")
    parser.add_argument("minutes", metavar="MINUTES", type=float, nargs="?", default=30)
    parser.add_argument("-d", "--devices", default="cpu", help="as for orecart mine (cpu)")
    parser.add_argument("-t", "--threads", default="64", help="the CPU's workers (64)")
    parser.add_argument("--seed", type=int, default=0, help="decides the pools' faults (0)")
    args = parser.parse_args()

    # The backup is connected only while the first pool is down, so it must fail sooner.
    pools = [FailingPool(0, args.seed, 10), FailingPool(1, args.seed, 3)]
    miner = Miner(args.orecart, pools, ["-d", args.devices, "-t", args.threads])
    try:
        thirds, polls = watch(miner, pools, 60 * args.minutes)
    finally:
        status = miner.stop()
    complaints = [*growth(thirds), *misconduct(miner, pools, polls)]
    if status:
        complaints.append(f"the miner ended with status {status}")
    print("FAILED: " + "; ".join(complaints) if complaints else "passed")
    return int(bool(complaints))


if __name__ == "__main__":
    sys.exit(main())
