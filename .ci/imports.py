#!/usr/bin/env python3
"""Fails if files or folders of a crate import each other, or a folder names what it must not."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CRATES = [
    "filter",
    "proto",
    "client/rust",
    "client/cli",
    "client/binding",
    "client/python",
    "client/node",
    "server",
]

TRANSPORT = r"\b(tonic\w*|http|hyper\w*|tower|prost\w*|bloomsmith_proto)\b"

# For a file or a folder, the pattern that its code must not have.
FORBIDDEN = {
    "server/src/service": TRANSPORT,
    "server/src/writer": TRANSPORT,
    "server/src/store": TRANSPORT,
    "server/src/catalog": TRANSPORT,
    "server/src/error.rs": TRANSPORT,
    # Handlers reach filters only through the service, which authorizes each name.
    "server/src/grpc": r"\bcrate::(store|writer)\b",
}

COMMENT_OR_STRING = re.compile(r"""//.*|'(\\.|[^\\'])'|"(\\[\s\S]|[^\\"])*\"""")
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\s*mod \w+ \{[\s\S]*")
# It leads back to the same file.
USE_IN_INLINE_MODULE = re.compile(r"^ +use super::.*", re.MULTILINE)
USE = re.compile(r"\b(pub(?:\([^)]*\))? )?use ([^;]+);")
# It names a module, and needs nothing of it.
VISIBILITY = re.compile(r"\bpub\(in [^)]*\)")
PATH_IN_CODE = re.compile(r"(?<![\w:])[a-z_]\w*(?:::\w+)+")

# From the crate's root, such as ("store", "bits").
ModulePath = tuple[str, ...]


@dataclass
class Module:
    # What each name that a `use` brings in stands for.
    aliases: dict[str, list[str]]
    # The paths that its own code needs. A re-export is not one of them.
    needs: list[list[str]]


def code_of(file: Path) -> str:
    return TEST_MODULE.sub("", COMMENT_OR_STRING.sub("", file.read_text()))


def flatten(tree: str) -> Iterator[tuple[str, list[str]]]:
    """Each name of a `use`, with its path."""
    prefixes: list[list[str]] = [[]]
    for text, end in re.findall(r"([^{},]*)([{},]|$)", tree):
        path, _, alias = text.strip().partition(" as ")
        parts = prefixes[-1] + [part for part in path.split("::") if part and part != "self"]
        if end == "{":
            prefixes.append(parts)
        elif path:
            yield alias or parts[-1], parts
        if end == "}":
            prefixes.pop()


def read_module(file: Path) -> Module:
    code = USE_IN_INLINE_MODULE.sub("", code_of(file))
    body = VISIBILITY.sub("", USE.sub("", code))
    module = Module({}, [path.split("::") for path in PATH_IN_CODE.findall(body)])
    for is_public, tree in USE.findall(code):
        for name, path in flatten(tree):
            module.aliases[name] = path
            if not is_public or re.search(rf"(?<!mod )\b{re.escape(name)}\b", body):
                module.needs.append(path)
    return module


def read_crate(source: Path) -> dict[ModulePath, Module]:
    modules = {}
    for file in source.rglob("*.rs"):
        parts = file.relative_to(source).with_suffix("").parts
        if parts[-1] not in ("main", "tests") and parts[0] != "generated":
            modules[parts[:-1] if parts[-1] in ("mod", "lib") else parts] = read_module(file)
    return modules


def defining_module(
    modules: dict[ModulePath, Module], start: ModulePath, path: list[str]
) -> ModulePath:
    """Where `path` leads from `start`. For an item of another crate, that is `start`."""
    here = start
    for index, part in enumerate(path):
        alias = modules[here].aliases.get(part)
        if part == "crate":
            here = ()
        elif part == "super":
            here = here[:-1]
        elif (*here, part) in modules:
            here = (*here, part)
        elif alias and alias[0] != part:
            return defining_module(modules, here, alias + path[index + 1 :])
        else:
            break
    return here


def find_cycles(modules: dict[ModulePath, Module]) -> Iterator[str]:
    """An import counts between the two entries of the folder that holds both of its ends."""
    folders: dict[ModulePath, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    examples = {}
    for user, module in modules.items():
        for path in module.needs:
            used = defining_module(modules, user, path)
            if used == user:
                continue
            depth = next(it for it in range(99) if user[: it + 1] != used[: it + 1])
            importer, imported = ("::".join(end[: depth + 1]) for end in (user, used))
            folders[user[:depth]][importer].add(imported)
            examples[importer, imported] = f"{'::'.join(user) or 'lib'} uses {'::'.join(path)}"
    for graph in folders.values():
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            yield "; ".join(examples[step] for step in zip(cycle, cycle[1:], strict=False))


def find_faults() -> Iterator[str]:
    for crate in CRATES:
        for cycle in find_cycles(read_crate(ROOT / crate / "src")):
            yield f"{crate} has an import cycle: {cycle}"
    for place, pattern in FORBIDDEN.items():
        for file in list((ROOT / place).rglob("*.rs")) or [ROOT / place]:
            if found := re.search(pattern, code_of(file)):
                yield f"{file.relative_to(ROOT)} must not name {found.group()}"


def main() -> None:
    faults = list(find_faults())
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()
