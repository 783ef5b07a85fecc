"""Runs every test of this folder, with each class in a process of its own.

Much of a test's time goes to waiting for a retry or a program's start, so classes can overlap.
"""

import subprocess
import sys
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
CLASSES_AT_ONCE = 4

# It bounds pauses, to which other tests must not add.
RUNS_ALONE = "test_failover.Failover"


def class_names(suite: unittest.TestSuite) -> Iterator[str]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from class_names(test)
        else:
            yield f"{type(test).__module__}.{type(test).__name__}"


def passes(class_name: str) -> bool:
    command = [sys.executable, "-B", "-m", "unittest", "--verbose", class_name]
    done = subprocess.run(
        command, cwd=HERE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(done.stdout, flush=True)
    return done.returncode == 0


def main() -> None:
    loader = unittest.TestLoader()
    names = sorted(set(class_names(loader.discover(str(HERE)))))
    if loader.errors:
        sys.exit("\n".join(map(str, loader.errors)))
    names.remove(RUNS_ALONE)

    passed = {RUNS_ALONE: passes(RUNS_ALONE)}
    with ThreadPoolExecutor(CLASSES_AT_ONCE) as pool:
        passed.update(zip(names, pool.map(passes, names), strict=True))
    failed = [name for name in passed if not passed[name]]
    if failed:
        sys.exit(f"these classes failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
