"""Times searches for one key at a time: `time_search.py SIDE ADDRESS CALLS NAME...`.

SIDE is `bloomsmith` or `redis`. It prints the seconds that the calls took.
"""

import sys
import time
from collections.abc import Callable

import redis

import bloomsmith

WARM_UP_CALLS = 50

Search = Callable[[str], list[str]]


def through_bloomsmith(address: str, names: list[str]) -> Search:
    client = bloomsmith.connect(address)
    return lambda key: client.search(key, names=names)


def through_redis(address: str, names: list[str]) -> Search:
    client = redis.Redis.from_url(f"redis://{address}")

    def search(key: str) -> list[str]:
        pipeline = client.pipeline(transaction=False)
        for name in names:
            pipeline.execute_command("BF.EXISTS", name, key)
        return [name for name, has in zip(names, pipeline.execute(), strict=True) if has]

    return search


def main() -> None:
    side, address, calls, *names = sys.argv[1:]
    search = (through_redis if side == "redis" else through_bloomsmith)(address, names)
    keys = [f"{number:016x}" for number in range(int(calls))]
    for key in keys[:WARM_UP_CALLS]:
        search(key)
    start = time.perf_counter()
    matches = sum(len(search(key)) for key in keys)
    seconds = time.perf_counter() - start
    # None of the keys was added, and the filters have a rate of 1%.
    if not 0 < matches < 0.03 * len(keys) * len(names):
        sys.exit(f"{matches} matches cannot all be false positives")
    print(seconds)


if __name__ == "__main__":
    main()
