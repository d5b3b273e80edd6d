"""A Stratum pool's end of one connection. Every share is judged with hashlib."""

import hashlib
import json
import socket
import threading
from collections import Counter
from contextlib import suppress
from typing import Any

VERSION, BITS, TIME, MASK = 0x20000000, 0x17034219, 0x66221BDF, 0x1FFFE000
EXTRANONCE = "0badcafe"


def sha256d(data: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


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


class Session:
    def __init__(self, connection: socket.socket, ledger: Ledger) -> None:
        self.connection = connection
        self.ledger = ledger
        self.is_silent = False
        self.sending = threading.Lock()
        self.difficulties: dict[str, float] = {}
        self.reader = threading.Thread(target=self.serve, daemon=True)
        self.reader.start()

    def write(self, data: bytes) -> None:
        # If the miner has hung up, the reader ends.
        with self.sending, suppress(OSError):
            self.connection.sendall(data)

    def send(self, **message: Any) -> None:
        if not self.is_silent:
            self.write(json.dumps(message).encode() + b"\n")

    def announce(self, number: int, difficulty: float, clean: bool = True) -> None:
        """The job's id is also the start of its coinbase. A repeat keeps its difficulty."""
        job = f"{number:08x}"
        difficulty = self.difficulties.setdefault(job, difficulty)
        words = [f"{word:08x}" for word in (VERSION, BITS, TIME)]
        params = [job, "00" * 32, job, "ff", [], *words, clean]
        self.send(id=None, method="mining.set_difficulty", params=[difficulty])
        self.send(id=None, method="mining.notify", params=params)

    def judge(self, params: list[str]) -> bool:
        try:
            _, job, extranonce, *words = params
            stamp, nonce, version_bits = (int(word, 16) for word in words)
            header = (VERSION | version_bits & MASK).to_bytes(4, "little") + bytes(32)
            header += sha256d(bytes.fromhex(job + EXTRANONCE + extranonce + "ff"))
            header += b"".join(word.to_bytes(4, "little") for word in (stamp, BITS, nonce))
            target = (0xFFFF << 208) / self.difficulties[job]
        except (KeyError, OverflowError, TypeError, ValueError):
            return self.ledger.enter(b"", is_valid=False)
        digest = sha256d(header)
        return self.ledger.enter(digest, int.from_bytes(digest, "little") <= target)

    def serve(self) -> None:
        results = {
            "mining.configure": {"version-rolling": True, "version-rolling.mask": f"{MASK:08x}"},
            "mining.subscribe": [[], EXTRANONCE, 4],
            "mining.authorize": True,
        }
        with suppress(OSError), self.connection.makefile() as lines:
            # A line without its end was cut by a hang-up.
            for request in (json.loads(line) for line in lines if line.endswith("\n")):
                result = results.get(request["method"]) or self.judge(request["params"])
                self.send(id=request["id"], result=result, error=None)

    def close(self) -> None:
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_RDWR)
        self.reader.join()
        self.connection.close()
