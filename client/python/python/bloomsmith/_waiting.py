"""How one coroutine serves both APIs.

Each call is written once, as a coroutine that waits only through a Waiter. The blocking Waiter
never suspends, so its coroutines run to their end with no event loop.
"""

from __future__ import annotations

import functools
import time
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from . import _native

P = ParamSpec("P")
T = TypeVar("T")


class Waiter(Protocol):
    async def wait(self, call: _native.Call[T], timeout: float | None) -> T:
        """Makes a native call."""

    async def do_io(self, action: Callable[[], T]) -> T:
        """Runs something that may block on a file."""


class BlockingWaiter:
    async def wait(self, call: _native.Call[T], timeout: float | None) -> T:
        return call.wait(timeout)

    async def do_io(self, action: Callable[[], T]) -> T:
        return action()


class Deadline:
    """One timeout for all the steps of a call."""

    def __init__(self, waiter: Waiter, timeout: float | None) -> None:
        self._waiter = waiter
        self._end = None if timeout is None else time.monotonic() + timeout

    def seconds_left(self) -> float | None:
        return None if self._end is None else self._end - time.monotonic()

    async def wait(self, call: _native.Call[T]) -> T:
        return await self._waiter.wait(call, self.seconds_left())


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine whose Waiter blocks."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return cast(T, end.value)
    raise RuntimeError("a blocking call tried to suspend")


def blocking(call: Callable[P, Coroutine[Any, Any, T]]) -> Callable[P, T]:
    """The blocking form of a call, with its signature and its documentation."""

    @functools.wraps(call)
    def block(*args: P.args, **kwargs: P.kwargs) -> T:
        return finish(call(*args, **kwargs))

    return block
