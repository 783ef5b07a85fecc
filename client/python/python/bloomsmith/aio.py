"""The API of `bloomsmith` under asyncio. Its values and its errors are those of that module."""

from __future__ import annotations

from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterable, Iterator
from contextlib import closing
from datetime import timedelta
from typing import TYPE_CHECKING, NoReturn, TypeAlias, TypeVar

from . import _client_calls, _filter_calls
from ._async_source import source_of
from ._bulk import BulkCall, refuse_single_key
from ._following import BaseLiveCopy, next_status, start_follower
from ._handles import BaseClient, BaseFilter
from ._loop import LoopWaiter
from ._native import decode
from ._search import search_all, select
from ._types import (
    ADD_ANSWERS,
    QUERY_ANSWERS,
    Added,
    BulkSummary,
    FollowStatus,
    Found,
    Key,
    MergeOptions,
    Settings,
)
from ._waiting import Deadline

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Client", "Filter", "LiveCopy", "connect"]

A = TypeVar("A")
K = TypeVar("K", bound=Key)
Keys: TypeAlias = Iterable[K] | AsyncIterable[K]


class Filter(BaseFilter):
    """`bloomsmith.Filter` under asyncio. Keys may also come from asynchronous iterables."""

    _waiter = LoopWaiter()

    async def add(self, key: Key, *, timeout: float | None = None) -> Added:
        """Adds a key. Once this returns, no query answers that the key is absent."""
        return ADD_ANSWERS[await self._waiter.wait(self._native.answer_one(True, key), timeout)]

    async def contains(self, key: Key, *, timeout: float | None = None) -> bool:
        """False if the key is certainly absent. True if it was added, or is a false positive."""
        return QUERY_ANSWERS[await self._waiter.wait(self._native.answer_one(False, key), timeout)]

    def __contains__(self, key: NoReturn) -> NoReturn:
        raise TypeError("`in` cannot wait: write `await filter.contains(key)`")

    async def add_all(self, keys: Keys[Key], *, timeout: float | None = None) -> list[Added]:
        """Adds any number of keys, and answers for each in order."""
        with self._bulk(keys, timeout, is_add=True) as call:
            return decode(await call.all_answers(), ADD_ANSWERS)

    async def contains_all(self, keys: Keys[Key], *, timeout: float | None = None) -> list[bool]:
        """Queries any number of keys, and answers for each in order."""
        with self._bulk(keys, timeout, is_add=False) as call:
            return decode(await call.all_answers(), QUERY_ANSWERS)

    async def bulk_add(self, keys: Keys[Key], *, timeout: float | None = None) -> BulkSummary:
        """Adds any number of keys in bounded memory, and only counts the answers."""
        with self._bulk(keys, timeout, is_add=True) as call:
            return await call.summary()

    def add_stream(
        self, keys: Keys[K], *, timeout: float | None = None
    ) -> AsyncGenerator[tuple[K, Added], None]:
        """Adds keys in bounded memory, and yields each with its answer, in order.

        A key from an asynchronous iterable never waits for later ones. It reads ahead, so stopping
        early can leave keys added whose answers were not seen.
        """
        return self._stream(keys, timeout, ADD_ANSWERS, is_add=True)

    def contains_stream(
        self, keys: Keys[K], *, timeout: float | None = None
    ) -> AsyncGenerator[tuple[K, bool], None]:
        """Queries keys in the manner of `add_stream`."""
        return self._stream(keys, timeout, QUERY_ANSWERS, is_add=False)

    async def copy(
        self,
        max_staleness: float | timedelta,
        *,
        max_bytes: int | None = None,
        timeout: float | None = None,
    ) -> LiveCopy:
        """Downloads the filter, and returns a copy that answers queries without a call.

        Its bits may take `max_bytes`, which is 1 GiB by default.
        """
        copy = LiveCopy(self, max_staleness, max_bytes)
        await self._waiter.wait(copy._native.start(), timeout)
        return copy

    async def follow(
        self, source: str, **options: Unpack[MergeOptions]
    ) -> AsyncGenerator[FollowStatus, None]:
        """Keeps merging `source` into this filter while the loop runs, and yields how that goes."""
        with closing(await start_follower(self, source, options)) as follower:
            while True:
                yield await next_status(self, follower)

    create = _filter_calls.create
    info = _filter_calls.info
    update = _filter_calls.update
    clear = _filter_calls.clear
    delete = _filter_calls.delete
    rename = _filter_calls.rename
    merge = _filter_calls.merge
    export = _filter_calls.export

    def _bulk(
        self, keys: Keys[Key], timeout: float | None, *, is_add: bool, is_stream: bool = False
    ) -> BulkCall:
        deadline = Deadline(self._waiter, timeout)
        source = source_of(keys, deadline)
        return BulkCall(self._native, source, deadline, is_add=is_add, is_stream=is_stream)

    async def _stream(
        self, keys: Keys[K], timeout: float | None, meanings: tuple[A, ...], *, is_add: bool
    ) -> AsyncGenerator[tuple[K, A], None]:
        refuse_single_key(keys)
        unanswered: deque[K] = deque()
        with self._bulk(_noting(keys, unanswered), timeout, is_add=is_add, is_stream=True) as call:
            while (codes := await call.next_answers()) is not None:
                for answer in decode(codes, meanings):
                    yield unanswered.popleft(), answer


def _noting(keys: Keys[K], noted: deque[K]) -> Keys[K]:
    """The same keys, each of which is appended to `noted` as it is read."""

    def plain(keys: Iterable[K]) -> Iterator[K]:
        for key in keys:
            noted.append(key)
            yield key

    async def awaited(keys: AsyncIterable[K]) -> AsyncIterator[K]:
        async for key in keys:
            noted.append(key)
            yield key

    return awaited(keys) if isinstance(keys, AsyncIterable) else plain(keys)


class LiveCopy(BaseLiveCopy[Filter]):
    """`bloomsmith.LiveCopy` under asyncio. A call waits only if it must ask the server."""

    async def contains(self, key: Key, *, timeout: float | None = None) -> bool:
        """False if the key was certainly not added more than `max_staleness` ago."""
        answer = self._native.try_contains(key)
        return await self._filter.contains(key, timeout=timeout) if answer is None else answer

    def __contains__(self, key: NoReturn) -> NoReturn:
        raise TypeError("`in` cannot wait: write `await copy.contains(key)`")

    async def __aenter__(self) -> LiveCopy:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    async def contains_all(
        self, keys: Iterable[Key], *, timeout: float | None = None
    ) -> list[bool]:
        """Queries any number of keys, and answers for each in order."""
        refuse_single_key(keys)
        listed = list(keys)
        answers = self._native.try_contains_all(listed)
        if answers is None:
            return await self._filter.contains_all(listed, timeout=timeout)
        return answers


class Client(BaseClient[Filter]):
    """`bloomsmith.Client` under asyncio. It is tied to no one event loop."""

    _waiter = LoopWaiter()
    _filter_class = Filter

    async def search(
        self,
        key: Key,
        *,
        names: Iterable[str] | None = None,
        prefix: str | None = None,
        allow_missing: bool = False,
        timeout: float | None = None,
    ) -> list[str]:
        """Of the filters with these `names` or this `prefix`, those that may have the key.

        A name or a prefix that means no filter is an error, unless `allow_missing` is set or a
        template covers it.
        """
        call = self._native.search_one(self._consistency, select(names, prefix, allow_missing), key)
        return await self._waiter.wait(call, timeout)

    async def search_all(
        self,
        keys: Keys[Key],
        *,
        names: Iterable[str] | None = None,
        prefix: str | None = None,
        allow_missing: bool = False,
        any_only: bool = False,
        timeout: float | None = None,
    ) -> Found:
        """Searches for any number of keys. `any_only` leaves out which filters may have each."""
        selection = select(names, prefix, allow_missing)
        deadline = Deadline(self._waiter, timeout)
        source = source_of(keys, deadline)
        return await search_all(
            self._native, self._consistency, selection, any_only, source, deadline
        )

    create = _client_calls.create
    list = _client_calls.list_filters
    import_file = _client_calls.import_file
    set_template = _client_calls.set_template
    list_templates = _client_calls.list_templates
    delete_template = _client_calls.delete_template
    status = _client_calls.status
    note_backup = _client_calls.note_backup
    remove_replicas = _client_calls.remove_replicas
    recover = _client_calls.recover
    close = _client_calls.close

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def connect(
    server: str | Iterable[str] | None = None, **settings: Unpack[Settings]
) -> Client:
    """Connects to HOST:PORT, or to one of several replicas. The default is BLOOMSMITH_SERVER."""
    return await _client_calls.connect(Client, server, settings)
