"""What the two timing drivers share."""

import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import bloomsmith

SIDE, WORK, CALLERS, ADDRESS, NAME, KEYS_FILE = sys.argv[1:]
IS_ADD = WORK == "add"
YES = bloomsmith.Added.NEW if IS_ADD else True

REDIS_HOST, _, _port = ADDRESS.rpartition(":")
REDIS_PORT = int(_port)
REDIS_COMMAND = "BF.ADD" if IS_ADD else "BF.EXISTS"
REDIS_BULK_COMMAND = "BF.MADD" if IS_ADD else "BF.MEXISTS"
REDIS_BATCH_KEYS = 4000
REDIS_BATCHES_AHEAD = 16


def redis_batches(keys: list[str]) -> Iterator[list[str]]:
    return (keys[at : at + REDIS_BATCH_KEYS] for at in range(0, len(keys), REDIS_BATCH_KEYS))


def shares(keys: list[str]) -> list[list[str]]:
    """The keys of each caller."""
    return [keys[caller :: int(CALLERS)] for caller in range(int(CALLERS))]


def measure(count_yes: Callable[[list[str]], int]) -> None:
    keys = Path(KEYS_FILE).read_text().splitlines()
    warm_up, timed = keys[: len(keys) // 4], keys[len(keys) // 4 :]
    count_yes(warm_up)
    start = time.perf_counter()
    yes = count_yes(timed)
    print(len(timed), yes, f"{time.perf_counter() - start:.6f}")
