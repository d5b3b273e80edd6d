"""A pool on loopback, of any protocol, whose every connection ends in a fault."""

import itertools
import random
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from pool_session import Ledger, PoolSession

JOB_PERIOD = 0.1
FAULTS = ("drop", "silence", "garbage", "refusal")
PATIENCE = 60


@dataclass
class Service:
    """What a pool does between its faults."""

    algorithm: str
    # With {port} in it.
    url: str
    open: Callable[[socket.socket], PoolSession]
    ledger: Ledger
    # These set the difficulty. The miner's own rate counts once it is higher.
    shares_per_second: float = 100
    least_rate: float = 1e6
    # Is called every second, for a pool that has a process behind it.
    keep_running: Callable[[], None] = lambda: None


class FailingPool:
    def __init__(self, service: Service, rank: int, seed: int, longest_session: float) -> None:
        self.service = service
        self.random = random.Random(f"{seed} {rank}")
        self.longest_session = longest_session
        self.job_numbers = itertools.count(rank << 28)
        self.miner_rate = 0.0
        self.faults: Counter[str] = Counter()
        # Keeps the port ours while nothing listens on it.
        self.reservation = socket.socket()
        self.reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.reservation.bind(("127.0.0.1", 0))
        self.address = self.reservation.getsockname()
        self.listener = socket.create_server(self.address, reuse_port=True)
        threading.Thread(target=self.run, daemon=True).start()

    def url(self) -> str:
        return self.service.url.format(port=self.address[1])

    def difficulty(self) -> float:
        rate = max(self.miner_rate, self.service.least_rate)
        return rate / self.service.shares_per_second / 2**32

    def schedule(self) -> Iterator[tuple[float, str, random.Random]]:
        """How long each session works, how it ends, and its own random numbers."""
        while True:
            for fault in self.random.sample(FAULTS, len(FAULTS)):
                seconds = self.random.uniform(0.2, 1) * self.longest_session
                yield seconds, fault, random.Random(self.random.random())

    def run(self) -> None:
        for seconds, fault, chance in self.schedule():
            session = self.service.open(self.listener.accept()[0])
            self.send_jobs(session, seconds, chance)
            # The miner leaves a backup that it no longer needs.
            if session.reader.is_alive():
                self.fail(session, fault, chance)
                self.faults[fault] += 1
            session.close()

    def send_jobs(self, session: PoolSession, seconds: float, chance: random.Random) -> None:
        began, number = time.monotonic(), next(self.job_numbers)
        for nth in range(1, round(seconds / JOB_PERIOD) + 1):
            session.announce(number, self.difficulty(), clean=chance.random() < 0.03)
            session.reader.join(began + nth * JOB_PERIOD - time.monotonic())
            # One job in twenty is sent again, which invites duplicates.
            if chance.random() > 0.05:
                number = next(self.job_numbers)

    def fail(self, session: PoolSession, fault: str, chance: random.Random) -> None:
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
