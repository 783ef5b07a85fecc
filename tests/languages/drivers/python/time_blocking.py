"""Times the blocking API, or redis-py with hiredis."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import redis
import timing
from timing import NAME, REDIS_COMMAND, REDIS_HOST, REDIS_PORT, YES

import bloomsmith

Counter = Callable[[list[str]], int]


def bloomsmith_each(filter: bloomsmith.Filter, keys: list[str]) -> int:
    call = filter.add if timing.IS_ADD else filter.contains
    return sum(call(key) is YES for key in keys)


def copy_each(copy: bloomsmith.LiveCopy, keys: list[str]) -> int:
    return sum(key in copy for key in keys)


def bloomsmith_bulk(filter: bloomsmith.Filter, keys: list[str]) -> int:
    if timing.IS_ADD:
        return filter.add_all(keys).count(bloomsmith.Added.NEW)
    return sum(filter.contains_all(keys))


def redis_each(client: redis.Redis, keys: list[str]) -> int:
    return sum(client.execute_command(REDIS_COMMAND, NAME, key) for key in keys)


def redis_bulk(link: redis.Connection, keys: list[str]) -> int:
    """Uses the connection itself, since a Pipeline leaves the server idle while it encodes."""
    yes = unanswered = 0
    for batch in timing.redis_batches(keys):
        link.send_command(timing.REDIS_BULK_COMMAND, NAME, *batch)
        unanswered += 1
        if unanswered > timing.REDIS_BATCHES_AHEAD:
            yes += sum(link.read_response())
            unanswered -= 1
    return yes + sum(sum(link.read_response()) for _ in range(unanswered))


def in_threads(callers: list[Counter], keys: list[str]) -> int:
    if len(callers) == 1:
        return callers[0](keys)
    with ThreadPoolExecutor(len(callers)) as pool:
        return sum(pool.map(lambda caller, share: caller(share), callers, timing.shares(keys)))


def bloomsmith_counter() -> Counter:
    filter = bloomsmith.connect(timing.ADDRESS).filter(NAME)
    if timing.SIDE == "copy":
        return partial(copy_each, filter.copy(max_staleness=1.0))
    if timing.CALLERS == "bulk":
        return partial(bloomsmith_bulk, filter)
    return partial(in_threads, [partial(bloomsmith_each, filter)] * int(timing.CALLERS))


def redis_counter() -> Counter:
    if timing.CALLERS == "bulk":
        return partial(redis_bulk, redis.Connection(host=REDIS_HOST, port=REDIS_PORT))
    # A connection for each thread is faster than a pool.
    connect = partial(redis.Redis, REDIS_HOST, REDIS_PORT, single_connection_client=True)
    return partial(in_threads, [partial(redis_each, connect()) for _ in range(int(timing.CALLERS))])


timing.measure(redis_counter() if timing.SIDE == "redis" else bloomsmith_counter())
