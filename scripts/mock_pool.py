"""A Stratum V1 pool's end of one connection. Every share is judged with hashlib."""

import hashlib
import socket

from pool_session import JsonSession, Ledger

VERSION, BITS, TIME, MASK = 0x20000000, 0x17034219, 0x66221BDF, 0x1FFFE000
EXTRANONCE = "0badcafe"
RESULTS = {
    "mining.configure": {"version-rolling": True, "version-rolling.mask": f"{MASK:08x}"},
    "mining.subscribe": [[], EXTRANONCE, 4],
    "mining.authorize": True,
}


def sha256d(data: bytes) -> bytes:
    return hashlib.sha256(hashlib.sha256(data).digest()).digest()


class Session(JsonSession):
    def __init__(self, connection: socket.socket, ledger: Ledger) -> None:
        self.difficulties: dict[str, float] = {}
        super().__init__(connection, ledger, RESULTS)

    def announce(self, number: int, difficulty: float, clean: bool = True) -> None:
        """The job's id is also the start of its coinbase."""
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
