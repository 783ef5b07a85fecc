"""Keys from an asynchronous iterable."""

import asyncio
from collections.abc import AsyncIterable, Iterable

from ._bulk import IterableSource, Source
from ._errors import TimedOutError
from ._types import Key
from ._waiting import Deadline


class AsyncSource(Source):
    """A task reads the keys, so that those which have come never wait for the next."""

    def __init__(self, keys: AsyncIterable[Key], deadline: Deadline) -> None:
        super().__init__()
        self._deadline = deadline
        self._has_news = asyncio.Event()
        self._has_room = asyncio.Event()
        self._reader = asyncio.create_task(self._read(keys))

    async def _read(self, keys: AsyncIterable[Key]) -> None:
        try:
            async for key in keys:
                self.buffer.append(key)
                self._has_news.set()
                while self.buffer.has_full_batch():
                    self._has_room.clear()
                    await self._has_room.wait()
        except BaseException as failure:
            # A source that was cancelled must not pass for one that is complete. After `close`
            # nobody asks, and the traceback would only keep the source alive.
            if not self.has_ended:
                self.failure = failure
        finally:
            self.has_ended = True
            self._has_news.set()

    async def fill(self, may_wait: bool) -> None:
        self._has_room.set()
        # The reader's turn.
        await asyncio.sleep(0)
        while may_wait and self.buffer.is_empty() and not self.has_ended:
            self._has_news.clear()
            try:
                await asyncio.wait_for(self._has_news.wait(), self._deadline.seconds_left())
            except asyncio.TimeoutError:  # noqa: UP041 (another class in Python 3.10)
                error = TimedOutError("the source gave no key before the call's deadline")
                error.is_retryable = True
                raise error from None

    def close(self) -> None:
        self.has_ended = True
        self._reader.cancel()


def source_of(keys: Iterable[Key] | AsyncIterable[Key], deadline: Deadline) -> Source:
    return AsyncSource(keys, deadline) if isinstance(keys, AsyncIterable) else IterableSource(keys)
