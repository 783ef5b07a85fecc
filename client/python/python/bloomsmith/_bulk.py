"""Sends any number of keys in bounded memory, and gives their answers a batch at a time."""

from __future__ import annotations

import abc
from collections.abc import Iterable
from itertools import islice

from . import _native
from ._errors import Error
from ._types import BulkSummary, Key
from ._waiting import Deadline

# Few enough that the largest keys fit in memory, and enough to hide the cost of a native call.
KEYS_PER_PULL = 128


def refuse_single_key(keys: object) -> None:
    if isinstance(keys, str | bytes | bytearray | memoryview):
        raise TypeError(f"expected a collection of keys, not a single {type(keys).__name__}")


class Source(abc.ABC):
    """Moves a program's keys into a buffer."""

    def __init__(self) -> None:
        self.buffer = _native.KeyBuffer()
        self.has_ended = False
        self.failure: BaseException | None = None

    @abc.abstractmethod
    async def fill(self, may_wait: bool) -> None:
        """With `may_wait`, the buffer then has keys unless the source has ended."""

    @abc.abstractmethod
    def close(self) -> None:
        """Reads no more keys."""


class IterableSource(Source):
    def __init__(self, keys: Iterable[Key]) -> None:
        super().__init__()
        refuse_single_key(keys)
        self._keys = iter(keys)
        # The native part reads a list by itself, which is faster.
        self._list = keys if type(keys) is list else None
        self._next_index = 0

    async def fill(self, may_wait: bool) -> None:
        try:
            while not self.has_ended and not self.buffer.has_full_batch():
                self._pull()
        except Exception as failure:
            self.failure = failure
            self.has_ended = True

    def _pull(self) -> None:
        if self._list is not None:
            self._next_index = self.buffer.fill_from(self._list, self._next_index)
            self.has_ended = self._next_index >= len(self._list)
            return
        # Each key is copied before the next is made, which could overwrite it.
        count = len(list(map(self.buffer.append, islice(self._keys, KEYS_PER_PULL))))
        self.has_ended = count < KEYS_PER_PULL

    def close(self) -> None:
        self.has_ended = True


class BulkCall:
    """If `is_stream`, a source that fails raises only once its earlier keys are answered."""

    def __init__(
        self,
        filter: _native.Filter,
        source: Source,
        deadline: Deadline,
        *,
        is_add: bool,
        is_stream: bool = False,
    ) -> None:
        self._filter = filter
        self._source = source
        self._deadline = deadline
        self._is_add = is_add
        self._is_stream = is_stream
        self._pipeline: _native.Pipeline | None = None
        self._has_sent = False
        self._has_answers = False

    def __enter__(self) -> BulkCall:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # Only a stream has told the program of the keys that were added before the error.
        if isinstance(error, Error) and self._is_add and not self._is_stream:
            # The server's refusal of the first batch stops the rest. A source's error does not.
            is_of_source = error is self._source.failure
            error.is_uncertain |= self._has_sent if is_of_source else self._has_answers
        self._source.close()
        if self._pipeline:
            self._pipeline.close()

    async def all_answers(self) -> bytes:
        source = self._source
        await self._fill(may_wait=True)
        if source.has_ended and not source.buffer.has_full_batch():
            # A few keys need no stream of their own.
            return await self._deadline.wait(self._filter.answer_batch(self._is_add, source.buffer))
        answers = bytearray()
        while (more := await self.next_answers()) is not None:
            answers += more
        return bytes(answers)

    async def summary(self) -> BulkSummary:
        while await self.next_answers() is not None:
            pass
        return BulkSummary(*(await self._open()).summary())

    async def next_answers(self) -> bytes | None:
        """One code for each key of the next batch, or None after the last."""
        pipeline = await self._open()
        answers = None
        while answers is None:
            if not pipeline.is_full() and await self._has_batch(may_wait=pipeline.is_idle()):
                self._has_sent = True
                answers = await self._deadline.wait(pipeline.send(self._source.buffer))
            elif not pipeline.is_idle():
                answers = await self._deadline.wait(pipeline.receive())
            elif self._source.failure:
                raise self._source.failure
            else:
                break
        self._has_answers = self._has_answers or bool(answers)
        return answers

    async def _open(self) -> _native.Pipeline:
        if self._pipeline is None:
            self._pipeline = await self._deadline.wait(self._filter.start_pipeline(self._is_add))
        return self._pipeline

    async def _has_batch(self, may_wait: bool) -> bool:
        await self._fill(may_wait)
        # With no keys at all, an empty batch still finds out whether the filter exists.
        return not self._source.buffer.is_empty() or not self._has_sent

    async def _fill(self, may_wait: bool) -> None:
        await self._source.fill(may_wait)
        if self._source.failure and not self._is_stream:
            raise self._source.failure
