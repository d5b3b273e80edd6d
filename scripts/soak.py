#!/usr/bin/env python3
"""Mines for two loopback pools that send job after job and keep failing.

Fails if the miner's memory, threads or descriptors grow, if a share is invalid or sent twice, or
if too little happened to tell. Nothing is timed, so the machine may be busy.
"""

import argparse
import http.client
import json
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

import gauges
from failing_pool import FAULTS, PATIENCE, FailingPool, Service
from mock_kawpow_pool import KawpowSession
from mock_pool import Session
from pool_session import Ledger
from reference_pool import KEY, ReferencePool, Relay

DAG_PATIENCE = 1800
# Each gauge, and how far its median may rise from the middle third of the run to the last. The
# miner's tables of recent shares fill up to about 4 MB, and up to three connections come and go.
GAUGES = {
    "resident MB": (gauges.resident_mb, 3),
    "threads": (gauges.threads, 0),
    "descriptors": (gauges.descriptors, 3),
}


def v1_service(_args: argparse.Namespace, _stack: ExitStack) -> Service:
    ledger = Ledger()
    return Service("sha256d", "127.0.0.1:{port}", partial(Session, ledger=ledger), ledger)


def kawpow_service(args: argparse.Namespace, _stack: ExitStack) -> Service:
    ledger = Ledger()
    session = partial(KawpowSession, ledger=ledger, orecart=args.orecart)
    # Each share costs the miner a slow check, and a CPU is slow until it has its DAG.
    return Service("kawpow", "127.0.0.1:{port}", session, ledger, 20, least_rate=100)


def v2_service(args: argparse.Namespace, stack: ExitStack) -> Service:
    pool = ReferencePool(stack, args.pool_sv2, args.template_provider, Service.shares_per_second)
    url = "stratum2+tcp://127.0.0.1:{port}/" + KEY
    relay = partial(Relay, pool=pool)
    return Service("sha256d", url, relay, pool.ledger, keep_running=pool.keep_running)


SERVICES = {"v1": v1_service, "kawpow": kawpow_service, "v2": v2_service}


class Miner:
    def __init__(self, orecart: str, pools: list[FailingPool], options: list[str]) -> None:
        # Its many threads must not starve the pools.
        command = ["nice", "-n", "19", orecart, "mine", "--json", "--api-bind", "127.0.0.1:0"]
        command += ["-a", pools[0].service.algorithm, "-u", "soak"]
        command += [f"--url={pool.url()}" for pool in pools]
        command += ["--timeout", "3", "--work-timeout", "3", "--retry-delay", "0.1", *options]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.api = ""
        self.has_dag = False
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
            if event["event"] == "note" and event["text"].endswith("is 100% built"):
                self.has_dag = True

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


def poll(miner: Miner, pools: list[FailingPool]) -> str:
    """Sees that every process runs, and gives the pools the miner's rate. Says how the API did."""
    if miner.process.poll() is not None:
        status_line = f"the miner ended with status {miner.stop()}:\n"
        sys.exit(status_line + "".join(map(bytes.decode, miner.log_end)))
    status, metrics = miner.get("/api/v1/status"), miner.get("/metrics")
    for pool in pools:
        pool.service.keep_running()
        if status:
            pool.miner_rate = json.loads(status)["miners"][0]["average_rate"]
    return "answered" if status and metrics else "unanswered"


def wait_for_dag(miner: Miner, pools: list[FailingPool]) -> None:
    """A CPU builds its DAG while it mines, so its memory rightly grows until then."""
    began = time.monotonic()
    while not miner.has_dag:
        if time.monotonic() - began > DAG_PATIENCE:
            sys.exit("the CPU did not finish its DAG")
        time.sleep(1)
        poll(miner, pools)
    print(f"the DAG was built after {time.monotonic() - began:.0f} s", flush=True)


def watch(miner: Miner, pools: list[FailingPool], seconds: float) -> tuple[Thirds, Counter[str]]:
    """Reads the gauges and the API every second. Returns the readings, and how the polls went."""
    thirds: Thirds = [[], [], []]
    polls: Counter[str] = Counter()
    began, pid = time.monotonic(), miner.process.pid
    while (elapsed := time.monotonic() - began) < seconds:
        reading = {name: read(pid) for name, (read, _) in GAUGES.items()}
        thirds[int(3 * elapsed / seconds)].append(reading)
        time.sleep(1)
        polls[poll(miner, pools)] += 1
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
        ledger = pool.service.ledger
        kinds = dict.fromkeys(["good", "invalid", "duplicate", *ledger.counts])
        shares = listed(ledger.counts, *kinds)
        print(f"pool {rank}: shares {shares}; faults {listed(pool.faults, *FAULTS)}")
        if ledger.bad_shares():
            yield f"pool {rank} got bad shares"
        if not ledger.counts["good"]:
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
    if summary["accepted"] > sum(pool.service.ledger.counts["good"] for pool in pools):
        yield "the miner counts shares that no pool accepted"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orecart", metavar="BINARY")
    parser.add_argument("minutes", metavar="MINUTES", type=float, nargs="?", default=30)
    parser.add_argument("--protocol", choices=SERVICES, default="v1", help="the pools' (v1)")
    parser.add_argument("--pool-sv2", metavar="PATH", default="pool_sv2", help="for v2 (pool_sv2)")
    provider = "target/debug/examples/template_provider"
    parser.add_argument(
        "--template-provider", metavar="PATH", default=provider, help=f"for v2 ({provider})"
    )
    parser.add_argument("-d", "--devices", default="cpu", help="as for orecart mine (cpu)")
    parser.add_argument("-t", "--threads", help="the CPU's workers (64 for v1, else 8)")
    parser.add_argument("--seed", type=int, default=0, help="decides the pools' faults (0)")
    args = parser.parse_args()
    if args.protocol == "v2" and not all(
        map(shutil.which, [args.pool_sv2, args.template_provider])
    ):
        parser.error(f"v2 needs {args.pool_sv2} and {args.template_provider}; see docs/pools.md")
    # With many workers, KawPoW's DAG is begun late, and V2's parents change before a launch ends.
    threads = args.threads or ("64" if args.protocol == "v1" else "8")

    with ExitStack() as stack:
        # The backup is connected only while the first pool is down, so it must fail sooner.
        # Yet a V2 pool needs over 3 s of a connection to learn the miner's rate.
        pools = [
            FailingPool(SERVICES[args.protocol](args, stack), rank, args.seed, longest_session)
            for rank, longest_session in enumerate([10, 5])
        ]
        miner = Miner(args.orecart, pools, ["-d", args.devices, "-t", threads])
        try:
            if args.protocol == "kawpow" and "cpu" in args.devices.split(","):
                wait_for_dag(miner, pools)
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
