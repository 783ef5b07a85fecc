"""What both APIs share of copies and followers."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Generic, TypeVar

from . import _json, _native
from ._errors import Error
from ._handles import BaseFilter, F_co
from ._types import FollowStatus, MergeOptions

L = TypeVar("L", bound="BaseLiveCopy[BaseFilter]")


class BaseLiveCopy(Generic[F_co]):
    def __init__(
        self, filter: F_co, max_staleness: float | timedelta, max_bytes: int | None
    ) -> None:
        if not isinstance(max_staleness, (int, float, timedelta)):
            raise TypeError("max_staleness must be a number of seconds, or a timedelta")
        request = _json.encode(
            max_staleness_seconds=max_staleness, max_bytes=_json.whole(max_bytes)
        )
        self._filter = filter.with_consistency("majority")
        self._native = _native.LiveCopy(self._filter._native, request)

    def __repr__(self) -> str:
        return f"<bloomsmith copy of {self._filter.name!r}>"

    def __enter__(self: L) -> L:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def age(self) -> float | None:
        """It has every key acknowledged more than so many seconds ago. None while incomplete."""
        return self._native.age()

    @property
    def size_bytes(self) -> int:
        """The memory that its bits take."""
        return self._native.size_bytes()

    @property
    def problem(self) -> Error | None:
        """Why it is not being kept up to date, if it is not. It goes on trying."""
        return self._native.problem()

    def close(self) -> None:
        """Frees its bits, and ends its subscription. Closing the client ends it too."""
        self._native.close()


async def start_follower(
    filter: BaseFilter, source: str, options: Mapping[str, object]
) -> _native.Follower:
    request = _json.encode(source=source, **_json.keywords(options, MergeOptions))
    return await filter._waiter.wait(filter._native.start_follower(request), None)


async def next_status(filter: BaseFilter, follower: _native.Follower) -> FollowStatus:
    reply = json.loads(await filter._waiter.wait(follower.next_status(), None))
    return FollowStatus(reply["lag_seconds"], reply["estimated_fp_rate"], reply["problem"])
