"""The command line of a script that passes its last flags on to orecart."""

import sys


def arguments(usage: str | None, required: int) -> list[str]:
    """Exits with `usage` unless that many words come before any flag, such as --help."""
    words = sys.argv[1:]
    if len(words) < required or any(word.startswith("-") for word in words[:required]):
        sys.exit(usage)
    return words
