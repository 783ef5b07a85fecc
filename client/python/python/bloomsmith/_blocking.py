"""The blocking API."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from contextlib import closing
from datetime import timedelta
from itertools import islice, tee
from typing import TYPE_CHECKING, TypeVar

from . import _client_calls, _filter_calls
from ._bulk import BulkCall, IterableSource, refuse_single_key
from ._following import BaseLiveCopy, next_status, start_follower
from ._handles import BaseClient, BaseFilter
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
from ._waiting import BlockingWaiter, Deadline, blocking, finish

if TYPE_CHECKING:
    from typing_extensions import Unpack

A = TypeVar("A")
K = TypeVar("K", bound=Key)


class Filter(BaseFilter):
    """A filter on a server, by name. Threads may share it, and their calls travel together.

    Each call takes a `timeout` in seconds, which is a deadline for the whole of that call.
    """

    _waiter = BlockingWaiter()

    def add(self, key: Key, *, timeout: float | None = None) -> Added:
        """Adds a key. Once this returns, no query answers that the key is absent."""
        return ADD_ANSWERS[self._native.answer_one(True, key).wait(timeout)]

    def contains(self, key: Key, *, timeout: float | None = None) -> bool:
        """False if the key is certainly absent. True if it was added, or is a false positive."""
        return QUERY_ANSWERS[self._native.answer_one(False, key).wait(timeout)]

    def __contains__(self, key: Key) -> bool:
        return self.contains(key)

    def add_all(self, keys: Iterable[Key], *, timeout: float | None = None) -> list[Added]:
        """Adds any number of keys, and answers for each in order."""
        with self._bulk(keys, timeout, is_add=True) as call:
            return decode(finish(call.all_answers()), ADD_ANSWERS)

    def contains_all(self, keys: Iterable[Key], *, timeout: float | None = None) -> list[bool]:
        """Queries any number of keys, and answers for each in order."""
        with self._bulk(keys, timeout, is_add=False) as call:
            return decode(finish(call.all_answers()), QUERY_ANSWERS)

    def bulk_add(self, keys: Iterable[Key], *, timeout: float | None = None) -> BulkSummary:
        """Adds any number of keys in bounded memory, and only counts the answers."""
        with self._bulk(keys, timeout, is_add=True) as call:
            return finish(call.summary())

    def add_stream(
        self, keys: Iterable[K], *, timeout: float | None = None
    ) -> Generator[tuple[K, Added], None, None]:
        """Adds keys in bounded memory, and yields each with its answer, in order.

        It reads ahead, so a key may wait for later ones, and stopping early can leave keys added
        whose answers were not seen.
        """
        return self._stream(keys, timeout, ADD_ANSWERS, is_add=True)

    def contains_stream(
        self, keys: Iterable[K], *, timeout: float | None = None
    ) -> Generator[tuple[K, bool], None, None]:
        """Queries keys in the manner of `add_stream`."""
        return self._stream(keys, timeout, QUERY_ANSWERS, is_add=False)

    def copy(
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
        copy._native.start().wait(timeout)
        return copy

    def follow(
        self, source: str, **options: Unpack[MergeOptions]
    ) -> Generator[FollowStatus, None, None]:
        """Keeps merging `source` into this filter while the loop runs, and yields how that goes."""
        with closing(finish(start_follower(self, source, options))) as follower:
            while True:
                yield finish(next_status(self, follower))

    create = blocking(_filter_calls.create)
    info = blocking(_filter_calls.info)
    update = blocking(_filter_calls.update)
    clear = blocking(_filter_calls.clear)
    delete = blocking(_filter_calls.delete)
    rename = blocking(_filter_calls.rename)
    merge = blocking(_filter_calls.merge)
    export = blocking(_filter_calls.export)

    def _bulk(
        self, keys: Iterable[Key], timeout: float | None, *, is_add: bool, is_stream: bool = False
    ) -> BulkCall:
        deadline = Deadline(self._waiter, timeout)
        source = IterableSource(keys)
        return BulkCall(self._native, source, deadline, is_add=is_add, is_stream=is_stream)

    def _stream(
        self, keys: Iterable[K], timeout: float | None, meanings: tuple[A, ...], *, is_add: bool
    ) -> Generator[tuple[K, A], None, None]:
        refuse_single_key(keys)
        to_send, to_yield = tee(keys)
        with self._bulk(to_send, timeout, is_add=is_add, is_stream=True) as call:
            while (codes := finish(call.next_answers())) is not None:
                yield from zip(islice(to_yield, len(codes)), decode(codes, meanings), strict=True)


class LiveCopy(BaseLiveCopy[Filter]):
    """A filter's bits in this process, from `Filter.copy`. It survives a fork.

    It never says no to a key that was acknowledged more than `max_staleness` seconds ago. When it
    cannot be sure of that, it asks the server.
    """

    def contains(self, key: Key, *, timeout: float | None = None) -> bool:
        """False if the key was certainly not added more than `max_staleness` ago."""
        answer = self._native.try_contains(key)
        return self._filter.contains(key, timeout=timeout) if answer is None else answer

    def __contains__(self, key: Key) -> bool:
        answer = self._native.try_contains(key)
        return self._filter.contains(key) if answer is None else answer

    def contains_all(self, keys: Iterable[Key], *, timeout: float | None = None) -> list[bool]:
        """Queries any number of keys, and answers for each in order."""
        refuse_single_key(keys)
        listed = list(keys)
        answers = self._native.try_contains_all(listed)
        return self._filter.contains_all(listed, timeout=timeout) if answers is None else answers


class Client(BaseClient[Filter]):
    """A connection to a server or a cluster, from `connect`. It survives a fork."""

    _waiter = BlockingWaiter()
    _filter_class = Filter

    def search(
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
        return call.wait(timeout)

    def search_all(
        self,
        keys: Iterable[Key],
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
        source = IterableSource(keys)
        return finish(
            search_all(self._native, self._consistency, selection, any_only, source, deadline)
        )

    create = blocking(_client_calls.create)
    list = blocking(_client_calls.list_filters)
    import_file = blocking(_client_calls.import_file)
    set_template = blocking(_client_calls.set_template)
    list_templates = blocking(_client_calls.list_templates)
    delete_template = blocking(_client_calls.delete_template)
    status = blocking(_client_calls.status)
    note_backup = blocking(_client_calls.note_backup)
    remove_replicas = blocking(_client_calls.remove_replicas)
    recover = blocking(_client_calls.recover)
    close = blocking(_client_calls.close)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def connect(server: str | Iterable[str] | None = None, **settings: Unpack[Settings]) -> Client:
    """Connects to HOST:PORT, or to one of several replicas. The default is BLOOMSMITH_SERVER."""
    return finish(_client_calls.connect(Client, server, settings))
