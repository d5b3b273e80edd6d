"""A pool's end of one connection, whatever its protocol, and its count of shares."""

import json
import socket
import threading
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import suppress
from typing import Any


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Ledger:
    """A pool's shares over all its connections, counted as good, duplicate or invalid."""

    def __init__(self) -> None:
        self.hashes: set[bytes] = set()
        self.counts: Counter[str] = Counter()

    def enter(self, digest: bytes, is_valid: bool) -> bool:
        kind = "invalid" if not is_valid else "duplicate" if digest in self.hashes else "good"
        self.hashes.add(digest)
        self.counts[kind] += 1
        return kind == "good"

    def bad_shares(self) -> int:
        return self.counts["invalid"] + self.counts["duplicate"]


class PoolSession(ABC):
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self.is_silent = False
        self.sending = threading.Lock()
        self.reader = threading.Thread(target=self.serve, daemon=True)
        self.reader.start()

    @abstractmethod
    def serve(self) -> None:
        """Deals with what the miner sends, until the connection ends."""

    @abstractmethod
    def announce(self, number: int, difficulty: float, clean: bool = True) -> None:
        """Sends a job. A share of difficulty 1 takes 2^32 hashes. A repeat keeps its difficulty."""

    def write(self, data: bytes) -> None:
        # If the miner has hung up, the reader ends.
        with self.sending, suppress(OSError):
            self.connection.sendall(data)

    def hang_up(self) -> None:
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        self.reader.join()
        self.connection.close()


class JsonSession(PoolSession):
    def __init__(self, connection: socket.socket, ledger: Ledger, results: dict[str, Any]) -> None:
        """`results` has the answer to each method but `mining.submit`. Any other gets null."""
        self.ledger = ledger
        self.results = results
        super().__init__(connection)

    @abstractmethod
    def judge(self, params: list[str]) -> bool:
        """Enters a share in the ledger. True if it is good."""

    def send(self, **message: Any) -> None:
        if not self.is_silent:
            self.write(json.dumps(message).encode() + b"\n")

    def serve(self) -> None:
        with suppress(OSError), self.connection.makefile() as lines:
            # A line without its end was cut by a hang-up.
            for request in (json.loads(line) for line in lines if line.endswith("\n")):
                is_share = request["method"] == "mining.submit"
                result = (
                    self.judge(request["params"])
                    if is_share
                    else self.results.get(request["method"])
                )
                self.send(id=request["id"], result=result, error=None)
