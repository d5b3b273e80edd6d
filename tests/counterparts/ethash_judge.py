"""Hashes with chfast/ethash (PyPI's ethash).

Reads an epoch, a header hash and a nonce in hex from each line, and answers with the hash and
the mix hash.
"""

import sys

import ethash


def main() -> None:
    for line in sys.stdin:
        epoch, header, nonce = line.split()
        final, mix = ethash.hash(int(epoch), bytes.fromhex(header), int(nonce, 16))
        print(final.hex(), mix.hex(), flush=True)


if __name__ == "__main__":
    main()
