"""Judges regtest blocks with Bitcoin Core's consensus library (py-bitcoinkernel).

Reads a block in hex from each line, and answers with the height of the best chain after it.
"""

import contextlib
import sys
import tempfile

import pbk


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        manager = pbk.load_chainman(folder, pbk.ChainType.REGTEST)
        for line in sys.stdin:
            with contextlib.suppress(pbk.ProcessBlockException):
                manager.process_block(pbk.Block(bytes.fromhex(line)))
            print(manager.get_active_chain().height, flush=True)


if __name__ == "__main__":
    main()
