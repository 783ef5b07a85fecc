"""Times the asyncio API, or redis.asyncio with hiredis."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial

import redis.asyncio as redis
import timing
from timing import NAME, REDIS_COMMAND, REDIS_HOST, REDIS_PORT, YES

from bloomsmith import Added, aio

Counter = Callable[[list[str]], Awaitable[int]]


async def bloomsmith_each(filter: aio.Filter, keys: list[str]) -> int:
    call = filter.add if timing.IS_ADD else filter.contains
    return sum([await call(key) is YES for key in keys])


async def bloomsmith_bulk(filter: aio.Filter, keys: list[str]) -> int:
    if timing.IS_ADD:
        return (await filter.add_all(keys)).count(Added.NEW)
    return sum(await filter.contains_all(keys))


async def redis_each(client: redis.Redis, keys: list[str]) -> int:
    return sum([await client.execute_command(REDIS_COMMAND, NAME, key) for key in keys])


async def redis_bulk(link: redis.Connection, keys: list[str]) -> int:
    """Uses the connection itself, since a Pipeline leaves the server idle while it encodes."""
    yes = unanswered = 0
    for batch in timing.redis_batches(keys):
        await link.send_command(timing.REDIS_BULK_COMMAND, NAME, *batch)
        unanswered += 1
        if unanswered > timing.REDIS_BATCHES_AHEAD:
            yes += sum(await link.read_response())
            unanswered -= 1
    return yes + sum([sum(await link.read_response()) for _ in range(unanswered)])


async def in_tasks(callers: list[Counter], keys: list[str]) -> int:
    shares = zip(callers, timing.shares(keys), strict=True)
    return sum(await asyncio.gather(*(caller(share) for caller, share in shares)))


async def bloomsmith_counter() -> Counter:
    filter = (await aio.connect(timing.ADDRESS)).filter(NAME)
    if timing.CALLERS == "bulk":
        return partial(bloomsmith_bulk, filter)
    return partial(in_tasks, [partial(bloomsmith_each, filter)] * int(timing.CALLERS))


async def redis_counter() -> Counter:
    if timing.CALLERS == "bulk":
        link = redis.Connection(host=REDIS_HOST, port=REDIS_PORT)
        cleanup.push_async_callback(link.disconnect)
        return partial(redis_bulk, link)
    # A connection for each task is faster than a pool.
    connect = partial(redis.Redis, host=REDIS_HOST, port=REDIS_PORT, single_connection_client=True)
    clients = [await cleanup.enter_async_context(connect()) for _ in range(int(timing.CALLERS))]
    return partial(in_tasks, [partial(redis_each, client) for client in clients])


cleanup = AsyncExitStack()
loop = asyncio.new_event_loop()
count = loop.run_until_complete(redis_counter() if timing.SIDE == "redis" else bloomsmith_counter())
timing.measure(lambda keys: loop.run_until_complete(count(keys)))
loop.run_until_complete(cleanup.aclose())
