"""Waits for native calls in an asyncio event loop."""

from __future__ import annotations

import asyncio
import itertools
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native

T = TypeVar("T")


class LoopPort:
    """The calls in progress on one loop. It lives as long as the loop, which it must not keep."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.native = _native.Port()
        self.futures: dict[int, asyncio.Future[Any]] = {}
        self.ids = itertools.count()
        self.will_flush = False
        loop.add_reader(self.native.descriptor, self.deliver)

    def flush(self) -> None:
        self.will_flush = False
        self.native.flush()

    def deliver(self) -> None:
        for call_id, outcome in self.native.take_finished():
            future = self.futures.get(call_id)
            if future is None or future.done():
                continue
            if isinstance(outcome, BaseException):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)


_ports: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, weakref.ref[LoopPort]]
_ports = weakref.WeakKeyDictionary()


def port_of(loop: asyncio.AbstractEventLoop) -> LoopPort:
    known = _ports.get(loop)
    port = known() if known else None
    if port is None or port.native.is_inherited():
        port = LoopPort(loop)
        _ports[loop] = weakref.ref(port)
    return port


class LoopWaiter:
    async def wait(self, call: _native.Call[T], timeout: float | None) -> T:
        loop = asyncio.get_running_loop()
        port = port_of(loop)
        call_id = next(port.ids)
        ticket = port.native.queue(call_id, call, timeout)
        future: asyncio.Future[T] = loop.create_future()
        port.futures[call_id] = future
        if len(port.futures) == 1:
            port.native.flush()
        elif not port.will_flush:
            # When busy, every task that is ready makes its call first, and they share a message.
            port.will_flush = True
            loop.call_soon(port.flush)
        try:
            return await future
        except BaseException:
            port.native.cancel(ticket)
            raise
        finally:
            del port.futures[call_id]

    async def do_io(self, action: Callable[[], T]) -> T:
        return await asyncio.to_thread(action)
