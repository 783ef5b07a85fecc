"""The conformance protocol's values, for both drivers."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import bloomsmith
from bloomsmith import Added, aio

Request = dict[str, Any]
Reply = dict[str, object]
H = TypeVar("H", bloomsmith.Client, bloomsmith.Filter, aio.Client, aio.Filter)

LETTERS = {Added.NEW: "n", Added.SEEN: "s", Added.UNKNOWN: "u", True: "y", False: "-"}
LOAD_PAUSE_SECONDS = 0.01
CANCELLED: Reply = {"error": "cancelled", "message": "", "retryable": False, "uncertain": True}


def key_of(key: Request) -> Any:
    if "parts" in key:
        return tuple(key_of(part) for part in key["parts"])
    if "hex" in key:
        return bytes.fromhex(key["hex"])
    return int(key["int"]) if "int" in key else key["text"]


def seconds(request: Request, field: str) -> float | None:
    return request[field] / 1000 if field in request else None


def spec_of(request: Request) -> bloomsmith.SpecOptions:
    return {
        "capacity": request["capacity"],
        "fp_rate": request["fp_rate"],
        "key_type": request.get("key_type"),
        "window": seconds(request, "window_ms"),
    }


def search_options(request: Request) -> dict[str, Any]:
    fields = "names", "prefix", "allow_missing", "any_only"
    given = {field: request[field] for field in fields if field in request}
    return {**given, "timeout": seconds(request, "timeout_ms")}


def at_level(handle: H, request: Request) -> H:
    return handle.with_consistency("local") if request.get("local") else handle


def letters(answers: Iterable[Added | bool]) -> str:
    return "".join(LETTERS[answer] for answer in answers)


def describe(info: bloomsmith.FilterInfo) -> Reply:
    counts = {"capacity": info.spec.capacity, "estimated_count": info.estimated_count}
    return {"name": info.name, "uid": info.uid, "part_count": info.part_count, **counts}


def summarize(summary: bloomsmith.BulkSummary) -> Reply:
    return {field: getattr(summary, field) for field in ("key_count", "new_count", "uncertain")}


def spell(found: bloomsmith.Found) -> Reply:
    return {**vars(found), "maybe": letters(found.maybe)}


def failure(error: bloomsmith.Error) -> Reply:
    flags = {"retryable": error.is_retryable, "uncertain": error.is_uncertain}
    return {"error": error.kind, "message": str(error), **flags}


def respond(reply: Reply) -> None:
    print(json.dumps(reply), flush=True)


class Numbers:
    """The keys of a bulk call."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.produced = 0
        self.answers: list[Added | bool] = []

    def key(self, index: int) -> str:
        return str(index % self.request["modulo"]).zfill(self.request["width"])

    def __iter__(self) -> Iterator[str]:
        for index in range(self.request["count"]):
            self.produced += 1
            yield self.key(index)

    def take(self, key: str, answer: Added | bool) -> None:
        if key != self.key(len(self.answers)):
            raise AssertionError(f"answer {len(self.answers)} came with another key")
        self.answers.append(answer)


class Load:
    """What the callers of a load have found."""

    def __init__(self) -> None:
        self.is_stopped = False
        self.failures: list[str] = []
        self.call_seconds: list[float] = []

    @contextmanager
    def timing(self) -> Iterator[None]:
        start = time.monotonic()
        try:
            yield
        except bloomsmith.Error as error:
            self.failures.append(str(error))
        self.call_seconds.append(time.monotonic() - start)

    def expect(self, holds: bool, fault: str) -> None:
        if not holds:
            self.failures.append(fault)

    def report(self) -> Reply:
        return {
            "rounds": len(self.call_seconds) // 2,
            "failures": self.failures,
            "longest_ms": round(max(self.call_seconds, default=0) * 1000),
        }
