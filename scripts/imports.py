#!/usr/bin/env python3
"""Fails if a folder of src/ imports from one above it, or if files import each other in a circle."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

SOURCE = Path(__file__).resolve().parent.parent / "src"
# Top first, as in docs/architecture.md.
LAYERS = [
    "cli",
    "miner",
    "settings",
    "chains",
    "hardware",
    "monitor",
    "net",
    "opencl",
    "engine",
    "simd",
    "keys",
    "util",
    "os",
    "reference",
]

ItemPath = tuple[str, ...]


def flatten(tree: str, prefix: ItemPath = ()) -> Iterator[tuple[str, ItemPath]]:
    """Each name that a `use` tree brings in, with its path."""
    head, brace, rest = tree.strip().partition("{")
    if not brace:
        target, _, alias = head.partition(" as ")
        path = prefix + tuple(part for part in target.split("::") if part != "self" or not prefix)
        yield alias or path[-1], path
        return
    prefix += tuple(head.split("::")[:-1])
    depth, branch = 0, ""
    for character in rest[:-1] + ",":
        depth += {"{": 1, "}": -1}.get(character, 0)
        if character != "," or depth > 0:
            branch += character
        elif branch.strip():
            yield from flatten(branch, prefix)
            branch = ""


class Module:
    """A file's product code, and the names that it brings in."""

    def __init__(self, file: Path) -> None:
        self.file = file.relative_to(SOURCE)
        self.path = tuple(
            part for part in self.file.with_suffix("").parts if part not in ("mod", "lib")
        )
        code = re.sub(r"//.*", "", file.read_text().split("#[cfg(test)]\nmod tests {")[0])
        use = re.compile(r"^\s*(?:pub(?:\(\w+\))? )?use ([^;]+);", re.MULTILINE)
        self.names = dict(item for tree in use.findall(code) for item in flatten(tree))
        self.words = {
            tuple(word.split("::"))
            for word in re.findall(r"(?<![\w.:])\w+(?:::\w+)*", use.sub("", code))
        }


FILES = [
    file for file in sorted(SOURCE.rglob("*.rs")) if "tests" not in file.relative_to(SOURCE).parts
]
MODULES = {module.path: module for module in map(Module, FILES)}


def definer(module: Module, path: ItemPath) -> Module | None:
    """The file that defines an item, past any re-export. None if the path names only a module."""
    if not path:
        return None
    first, rest = path[0], path[1:]
    steps = {"crate": (), "self": module.path, "super": module.path[:-1]}
    if (inner := MODULES.get(steps.get(first, (*module.path, first)))) and inner.path != ("main",):
        return definer(inner, rest)
    if first in module.names and module.names[first][0] != first:
        return definer(module, module.names[first] + rest)
    return module


def main() -> int:
    imports = {
        module: {
            other
            for word in module.words
            if (other := definer(module, word)) and other is not module
        }
        for module in MODULES.values()
        if module.path and module.path[0] in LAYERS
    }
    faults = [
        f"{module.file} imports {other.file}, which is above it"
        for module, others in imports.items()
        for other in others
        if other.path and LAYERS.index(other.path[0]) < LAYERS.index(module.path[0])
    ]
    while True:
        try:
            TopologicalSorter(imports).prepare()
            break
        except CycleError as error:
            circle = error.args[1]
            faults.append(
                "these import each other: " + ", ".join(str(module.file) for module in circle[1:])
            )
            imports[circle[1]].remove(circle[0])
    print(*sorted(faults), sep="\n", end="\n" if faults else "")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
