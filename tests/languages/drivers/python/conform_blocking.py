"""The conformance driver of the blocking API."""

import itertools
import json
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import protocol
from protocol import Load, Numbers, Reply, Request, key_of, letters, seconds

import bloomsmith


class Cancelled(BaseException):
    pass


def cancel(*_: object) -> None:
    raise Cancelled


@contextmanager
def cancelling(request: Request) -> Iterator[None]:
    delay = seconds(request, "cancel_after_ms")
    try:
        if delay:
            signal.setitimer(signal.ITIMER_REAL, delay)
        yield
    finally:
        if delay:
            signal.setitimer(signal.ITIMER_REAL, 0)


class Driver:
    client: bloomsmith.Client
    numbers: Numbers
    load: Load
    callers: list[threading.Thread]

    def reply(self, request: Request) -> Reply:
        try:
            return {"ok": self.perform(request)}
        except bloomsmith.Error as error:
            return protocol.failure(error)
        except Cancelled:
            return protocol.CANCELLED

    def perform(self, request: Request) -> object:
        match request["do"]:
            case "connect":
                retries = request.get("retries")
                self.client = bloomsmith.connect(request.get("server"), retries=retries)
            case "create":
                self.client.create(request["name"], **protocol.spec_of(request))
            case "list":
                return [info.name for info in self.client.list(request["prefix"])]
            case "search":
                client = protocol.at_level(self.client, request)
                with cancelling(request):
                    return client.search(key_of(request["key"]), **protocol.search_options(request))
            case "search_all":
                keys, options = map(key_of, request["keys"]), protocol.search_options(request)
                return protocol.spell(self.client.search_all(keys, **options))
            case "together":
                return self.together(request["calls"])
            case "produced":
                return self.numbers.produced
            case "stop_load":
                self.load.is_stopped = True
                for caller in self.callers:
                    caller.join()
                return self.load.report()
            case _:
                filter = protocol.at_level(self.client.filter(request["name"]), request)
                return self.perform_on(filter, request)
        return None

    def perform_on(self, filter: bloomsmith.Filter, request: Request) -> object:
        match request["do"]:
            case "info":
                return protocol.describe(filter.info())
            case "clear":
                filter.clear()
            case "delete":
                filter.delete()
            case "rename":
                filter.rename(request["new_name"], replace=request["replace"])
            case "merge":
                return filter.merge(request["source"], peer=request.get("peer")).estimated_count
            case "add" | "contains":
                return self.one_key(filter, request)
            case "add_all":
                return letters(filter.add_all(map(key_of, request["keys"])))
            case "contains_all":
                return letters(filter.contains_all(map(key_of, request["keys"])))
            case "bulk_add":
                self.numbers = Numbers(request)
                return protocol.summarize(filter.bulk_add(self.numbers))
            case "add_stream" | "contains_stream":
                self.numbers = Numbers(request)
                for key, answer in getattr(filter, request["do"])(self.numbers):
                    self.numbers.take(key, answer)
                return letters(self.numbers.answers)
            case "start_load":
                self.start_load(filter, request)
            case unknown:
                raise ValueError(unknown)
        return None

    def one_key(self, filter: bloomsmith.Filter, request: Request) -> str:
        call = getattr(filter, request["do"])
        with cancelling(request):
            return letters([call(key_of(request["key"]), timeout=seconds(request, "timeout_ms"))])

    def together(self, calls: list[Request]) -> list[Reply]:
        with ThreadPoolExecutor(len(calls)) as pool:
            # Signals reach only the main thread, so it makes the call that is to be cancelled.
            others = [
                None if "cancel_after_ms" in call else pool.submit(self.reply, call)
                for call in calls
            ]
            own = iter([self.reply(call) for call in calls if "cancel_after_ms" in call])
            return [other.result() if other else next(own) for other in others]

    def start_load(self, filter: bloomsmith.Filter, request: Request) -> None:
        self.load = Load()
        prefixes = [f"{request['prefix']}-{caller}" for caller in range(request["callers"])]
        self.callers = [
            threading.Thread(target=repeat, args=(self.load, filter, prefix), daemon=True)
            for prefix in prefixes
        ]
        for caller in self.callers:
            caller.start()


def repeat(load: Load, filter: bloomsmith.Filter, prefix: str) -> None:
    for round in itertools.count():
        if load.is_stopped:
            return
        key = f"{prefix}-{round}"
        with load.timing():
            load.expect(filter.add(key) is not bloomsmith.Added.SEEN, f"{key} was seen")
        with load.timing():
            load.expect(key in filter, f"{key} was absent")
        time.sleep(protocol.LOAD_PAUSE_SECONDS)


signal.signal(signal.SIGALRM, cancel)
driver = Driver()
for line in sys.stdin.buffer:
    protocol.respond(driver.reply(json.loads(line)))
