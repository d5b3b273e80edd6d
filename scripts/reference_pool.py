"""Stratum V2's reference pool on loopback, and a relay to it. The pool's log gives its verdicts."""

import os
import re
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from pool_session import Ledger, PoolSession, free_port

SETTINGS = Path(__file__).resolve().parent.parent / "examples/template_provider/pool.toml"
KEY = re.findall(r'authority_public_key = "(\w+)"', SETTINGS.read_text())[0]
# The provider's shortest. Each parent has two jobs.
PARENT_SECONDS = "1"
START_SECONDS = 60


def start(stack: ExitStack, command: list[str], port: int) -> subprocess.Popen[bytes]:
    """Runs a server until `stack` is closed. Returns once it listens."""
    environment = os.environ | {"RUST_LOG": "info"}
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=environment)
    stack.callback(process.wait)
    stack.callback(process.kill)
    end = time.monotonic() + START_SECONDS
    while process.poll() is None and time.monotonic() < end:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return process
        time.sleep(0.1)
    sys.exit(f"{command[0]} did not start")


class ReferencePool:
    def __init__(
        self, stack: ExitStack, pool: str, provider: str, shares_per_second: float
    ) -> None:
        self.ledger = Ledger()
        self.stack = stack
        provider_port = free_port()
        start(stack, [provider, str(provider_port), PARENT_SECONDS], provider_port)
        self.port = free_port()
        settings = SETTINGS.read_text().replace(':8442"', f':{provider_port}"')
        settings = settings.replace(':3336"', f':{self.port}"')
        settings = re.sub(r"(?<=shares_per_minute = ).*", str(60.0 * shares_per_second), settings)
        file = Path(stack.enter_context(TemporaryDirectory()), SETTINGS.name)
        file.write_text(settings)
        self.command = [pool, "-c", str(file)]
        self.process = self.launch()

    def launch(self) -> subprocess.Popen[bytes]:
        process = start(self.stack, self.command, self.port)
        threading.Thread(target=self.read_log, args=(process.stdout,), daemon=True).start()
        return process

    def keep_running(self) -> None:
        """Version 0.7.0 shuts down if a miner connects between a future template and its parent."""
        if self.process.poll() is not None:
            print("the reference pool has ended, and is started again", flush=True)
            self.process = self.launch()

    def read_log(self, lines: Iterable[bytes]) -> None:
        for line in lines:
            if refusal := re.search(rb"SubmitSharesError: .*error_code: ([\w-]+)", line):
                self.count_refusal(refusal[1].decode())
            elif share := re.search(rb"valid share .*share_hash: (\w+)", line):
                # The pool itself looks for repeats only within a channel.
                self.ledger.enter(share[1], is_valid=True)
            elif b"SubmitSharesExtended: SubmitSharesSuccess" in line:
                # The share that ends a batch is logged without its hash.
                self.ledger.counts["good"] += 1

    def count_refusal(self, code: str) -> None:
        kinds = {"stale-share": "stale", "invalid-job-id": "stale", "duplicate-share": "duplicate"}
        self.ledger.counts[kinds.get(code, "invalid")] += 1


class Relay(PoolSession):
    """Passes bytes between the miner and the pool, until either hangs up."""

    def __init__(self, connection: socket.socket, pool: ReferencePool) -> None:
        self.pool = pool
        super().__init__(connection)

    def announce(self, number: int, difficulty: float, clean: bool = True) -> None:
        """The pool has its own jobs and targets."""

    def serve(self) -> None:
        address = ("127.0.0.1", self.pool.port)
        with suppress(OSError), socket.create_connection(address) as upstream:
            answers = threading.Thread(target=self.pass_answers, args=(upstream,), daemon=True)
            answers.start()
            with suppress(OSError):
                while data := self.connection.recv(4096):
                    upstream.sendall(data)
            with suppress(OSError):
                upstream.shutdown(socket.SHUT_RDWR)
            answers.join()

    def pass_answers(self, upstream: socket.socket) -> None:
        with suppress(OSError):
            while data := upstream.recv(4096):
                if not self.is_silent:
                    self.write(data)
        self.hang_up()
