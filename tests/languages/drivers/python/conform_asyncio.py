"""The conformance driver of the asyncio API."""

import asyncio
import itertools
import json
import sys
from collections.abc import AsyncIterator

import protocol
from protocol import Load, Numbers, Reply, Request, key_of, letters, seconds

import bloomsmith
from bloomsmith import aio


class Driver:
    client: aio.Client
    numbers: Numbers
    load: Load
    callers: list[asyncio.Task[None]]

    async def reply(self, request: Request) -> Reply:
        call = asyncio.create_task(self.perform(request))
        if delay := seconds(request, "cancel_after_ms"):
            asyncio.get_running_loop().call_later(delay, call.cancel)
        try:
            return {"ok": await call}
        except bloomsmith.Error as error:
            return protocol.failure(error)
        except asyncio.CancelledError:
            return protocol.CANCELLED

    async def perform(self, request: Request) -> object:
        match request["do"]:
            case "connect":
                retries = request.get("retries")
                self.client = await aio.connect(request.get("server"), retries=retries)
            case "create":
                await self.client.create(request["name"], **protocol.spec_of(request))
            case "list":
                return [info.name for info in await self.client.list(request["prefix"])]
            case "search":
                client = protocol.at_level(self.client, request)
                return await client.search(
                    key_of(request["key"]), **protocol.search_options(request)
                )
            case "search_all":
                keys, options = map(key_of, request["keys"]), protocol.search_options(request)
                return protocol.spell(await self.client.search_all(keys, **options))
            case "together":
                return await asyncio.gather(*map(self.reply, request["calls"]))
            case "produced":
                return self.numbers.produced
            case "stop_load":
                self.load.is_stopped = True
                await asyncio.gather(*self.callers)
                return self.load.report()
            case _:
                filter = protocol.at_level(self.client.filter(request["name"]), request)
                return await self.perform_on(filter, request)
        return None

    async def perform_on(self, filter: aio.Filter, request: Request) -> object:
        match request["do"]:
            case "info":
                return protocol.describe(await filter.info())
            case "clear":
                await filter.clear()
            case "delete":
                await filter.delete()
            case "rename":
                await filter.rename(request["new_name"], replace=request["replace"])
            case "merge":
                report = await filter.merge(request["source"], peer=request.get("peer"))
                return report.estimated_count
            case "add" | "contains":
                call = getattr(filter, request["do"])
                timeout = seconds(request, "timeout_ms")
                return letters([await call(key_of(request["key"]), timeout=timeout)])
            case "add_all":
                return letters(await filter.add_all(map(key_of, request["keys"])))
            case "contains_all":
                return letters(await filter.contains_all(map(key_of, request["keys"])))
            case "bulk_add":
                return protocol.summarize(await filter.bulk_add(self.keys(request)))
            case "add_stream" | "contains_stream":
                async for key, answer in getattr(filter, request["do"])(self.keys(request)):
                    self.numbers.take(key, answer)
                return letters(self.numbers.answers)
            case "start_load":
                self.load = Load()
                self.callers = [
                    asyncio.create_task(repeat(self.load, filter, f"{request['prefix']}-{caller}"))
                    for caller in range(request["callers"])
                ]
            case unknown:
                raise ValueError(unknown)
        return None

    async def keys(self, request: Request) -> AsyncIterator[str]:
        self.numbers = Numbers(request)
        for key in self.numbers:
            yield key


async def repeat(load: Load, filter: aio.Filter, prefix: str) -> None:
    for round in itertools.count():
        if load.is_stopped:
            return
        key = f"{prefix}-{round}"
        with load.timing():
            load.expect(await filter.add(key) is not bloomsmith.Added.SEEN, f"{key} was seen")
        with load.timing():
            load.expect(await filter.contains(key), f"{key} was absent")
        await asyncio.sleep(protocol.LOAD_PAUSE_SECONDS)


async def main() -> None:
    while line := await asyncio.to_thread(sys.stdin.buffer.readline):
        protocol.respond(await driver.reply(json.loads(line)))


driver = Driver()
asyncio.run(main())
