"""A KawPoW pool's end of one connection.

Every share must be new, and have its job's header and our extranonce. Python is too slow for the
hash, so `orecart verify` judges a sample.
"""

import hashlib
import json
import socket
import subprocess
from typing import NamedTuple

from pool_session import JsonSession, Ledger

EXTRANONCE = "0bad"
RESULTS = {
    "mining.subscribe": [None, EXTRANONCE],
    "mining.extranonce.subscribe": True,
    "mining.authorize": True,
    "eth_submitHashrate": True,
}
BITS = "1b00c7e9"
# Heights stay in the first epoch, so that there is one DAG. A period has three.
EPOCH_LENGTH = 7500
SEED = "00" * 32
JOBS_PER_HEIGHT = 10
SHARES_PER_SAMPLE = 10


class Job(NamedTuple):
    header: str
    height: int
    target: str


class KawpowSession(JsonSession):
    def __init__(self, connection: socket.socket, ledger: Ledger, orecart: str) -> None:
        self.orecart = orecart
        self.jobs: dict[str, Job] = {}
        super().__init__(connection, ledger, RESULTS)

    def announce(self, number: int, difficulty: float, clean: bool = True) -> None:
        name = f"{number:08x}"
        header = hashlib.sha256(name.encode()).hexdigest()
        height = number // JOBS_PER_HEIGHT % EPOCH_LENGTH
        target = f"{int(2**224 / difficulty):064x}"
        job = self.jobs.setdefault(name, Job(header, height, target))
        params = [name, header, SEED, job.target, clean, height, BITS]
        self.send(id=None, method="mining.notify", params=params)

    def judge(self, params: list[str]) -> bool:
        try:
            _, name, nonce, header, mix_hash = (word.removeprefix("0x") for word in params)
            job = self.jobs[name]
            identity = bytes.fromhex(header + nonce)
        except (AttributeError, KeyError, ValueError):
            return self.ledger.enter(b"", is_valid=False)
        is_valid = header == job.header and len(nonce) == 16 and nonce.startswith(EXTRANONCE)
        if is_valid and self.ledger.counts["good"] % SHARES_PER_SAMPLE == 0:
            is_valid = self.verify(job, nonce, mix_hash)
        return self.ledger.enter(identity, is_valid)

    def verify(self, job: Job, nonce: str, mix_hash: str) -> bool:
        command = [self.orecart, "verify", "-a", "kawpow", "--json", job.header, "--nonce", nonce]
        command += ["--height", str(job.height), "--target", job.target]
        result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        self.ledger.counts["sampled"] += 1
        return result.returncode == 0 and json.loads(result.stdout)["mix_hash"] == mix_hash
