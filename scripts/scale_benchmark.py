#!/usr/bin/env python3
"""Measures orecart's peak memory and CPU time with large block templates and many plots.

The node is a stand-in on loopback, and the plots are sparse files in a temporary folder.
Usage: scale_benchmark.py ORECART
"""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from gauges import cpu_seconds, peak_resident_mb
from usage import arguments

ADDRESS = "bcrt1qw508d6qejxtdg4y5r3zarvary0c5xw7kygt080"
NONCE_BYTES = 1 << 18
DESCRIPTORS = ["prlimit", "--nofile=1024"]
TOO_LARGE = "the answer is over"
NO_SUCH_METHOD = b'{"error": {"code": -32601, "message": "Method not found"}}'
TEMPLATE_MB = (4, 40, 67, 70)
PLOTS = (1_000, 10_000)


@contextmanager
def server(answers: dict[str, object]) -> Iterator[str]:
    """Yields its URL. `answers` is by JSON-RPC method, or under GET."""
    bodies = {name: json.dumps(answer).encode() for name, answer in answers.items()}

    class Handler(BaseHTTPRequestHandler):
        def answer(self, name: str) -> None:
            body = bodies.get(name, NO_SUCH_METHOD)
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            with suppress(ConnectionError):
                self.wfile.write(body)

        def do_GET(self) -> None:
            self.answer("GET")

        def do_POST(self) -> None:
            self.answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["method"])

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}"
        listener.shutdown()


def measure(label: str, command: list[str], *endings: str, to_exit: bool = False) -> None:
    """Prints what the command has used by the first line of output with one of `endings`.

    With `to_exit`, the time is that of the whole run.
    """
    with subprocess.Popen(
        DESCRIPTORS + command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        line = next((line for line in process.stdout or [] if any(e in line for e in endings)), "")
        if not line:
            sys.exit(f"{label}: it ended with status {process.wait()}")
        memory = peak_resident_mb(process.pid)
        if to_exit and process.stdout:
            process.stdout.read()
        seconds = cpu_seconds(process.pid)
        process.kill()
    refusal = "   refused: too large" if TOO_LARGE in line else ""
    print(f"{label:<20}{memory:5.0f} MB{seconds:7.2f} s of CPU{refusal}")


def usual_transactions(megabytes: int) -> list[object]:
    """Each takes 1,000 bytes of JSON, with all the members that Bitcoin Core gives."""
    usual = {"data": "ab" * 386, "depends": [], "fee": 1000, "sigops": 1, "weight": 900}
    ids = (f"{nth:064x}" for nth in range(1000 * megabytes))
    return [usual | {"txid": txid, "hash": txid} for txid in ids]


def template(transactions: list[object]) -> dict[str, object]:
    return {
        "version": 0x20000000,
        "previousblockhash": "11" * 32,
        "height": 1000,
        "bits": "207fffff",
        "curtime": 1_700_000_000,
        "coinbasevalue": 1,
        "rules": ["segwit"],
        "transactions": transactions,
    }


def mine_a_block(orecart: str, label: str, transactions: list[object]) -> None:
    results = {
        "getblockchaininfo": {"chain": "regtest"},
        "validateaddress": {"isvalid": True},
        "getbestblockhash": "11" * 32,
        "getrawmempool": [],
        "getblocktemplate": template(transactions),
        "submitblock": None,
    }
    answers: dict[str, object] = {name: {"result": result} for name, result in results.items()}
    with server(answers) as url, tempfile.TemporaryDirectory() as blocks:
        command = [orecart, "mine", "-o", url, "--coinbase-addr", ADDRESS, "-d", "cpu", "-t", "1"]
        command += ["--block-dir", blocks, "--block-interval", "600", "--time-limit", "120"]
        measure(label, command, "accepted ", TOO_LARGE)


def list_and_farm(orecart: str, count: int) -> None:
    info = {"height": 1, "generationSignature": "11" * 32, "baseTarget": 1000}
    with server({"GET": info}) as url, tempfile.TemporaryDirectory() as folder:
        for nth in range(count):
            with Path(folder, f"1_{nth}_1").open("wb") as plot:
                plot.truncate(NONCE_BYTES)
        # The full pipe holds it, once it has read the folder and begun to print.
        listing = [orecart, "plot", "list", "--json", folder]
        measure(f"list {count} plots", listing, "finished", to_exit=True)
        # No deadline is this short, so the zeros are not taken for damage.
        farm = [orecart, "mine", "-a", "signum", "-o", url, "--target-deadline", "1"]
        measure(f"farm {count} plots", [*farm, "--plots", folder], "scanned")


def main() -> None:
    orecart = arguments(__doc__, 1)[0]
    for megabytes in TEMPLATE_MB:
        mine_a_block(orecart, f"template of {megabytes} MB", usual_transactions(megabytes))
    mine_a_block(orecart, "67 MB, all empty", [{"data": ""}] * (67_000_000 // 14))
    for count in PLOTS:
        list_and_farm(orecart, count)


if __name__ == "__main__":
    main()
