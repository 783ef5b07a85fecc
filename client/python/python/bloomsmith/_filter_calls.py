"""The methods of both Filter classes that carry no keys."""

from __future__ import annotations

import json
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from . import _files, _json
from ._handles import BaseFilter, F
from ._types import (
    Created,
    CreateOptions,
    FileFormat,
    FilePath,
    FilterInfo,
    MergeOptions,
    MergeReport,
    UpdateOptions,
)
from ._waiting import Deadline

if TYPE_CHECKING:
    from typing_extensions import Unpack


async def _call(self: BaseFilter, timeout: float | None, call: str, **fields: object) -> Any:
    request = _json.encode(call=call, **fields)
    return json.loads(await self._waiter.wait(self._native.call(request), timeout))


async def create(
    self: BaseFilter, *, timeout: float | None = None, **options: Unpack[CreateOptions]
) -> Created:
    """Like `Client.create`, but describes the result."""
    reply = await _call(self, timeout, "create", **_json.spec_and_policy(options))
    return Created(_json.filter_info(reply["info"]), reply["is_new"])


async def info(
    self: BaseFilter, *, with_digest: bool = False, timeout: float | None = None
) -> FilterInfo:
    """Describes the filter. For a digest the server reads every bit."""
    return _json.filter_info(await _call(self, timeout, "info", with_digest=with_digest))


async def update(
    self: BaseFilter, *, timeout: float | None = None, **changes: Unpack[UpdateOptions]
) -> FilterInfo:
    """Changes the parts of the policy that are given. None removes a time or the cap.

    A new `ttl` or `idle_ttl` counts from now.
    """
    fields = _json.keywords(changes, UpdateOptions)
    return _json.filter_info(await _call(self, timeout, "update", **fields))


async def clear(self: BaseFilter, *, timeout: float | None = None) -> FilterInfo:
    """Forgets every key. The filter keeps its name, its spec and its policy."""
    return _json.filter_info(await _call(self, timeout, "clear"))


async def delete(self: BaseFilter, *, timeout: float | None = None) -> None:
    """Deletes the filter. A retry never deletes a newer filter of the same name."""
    await _call(self, timeout, "delete")


async def rename(
    self: F, new_name: str, *, replace: bool = False, timeout: float | None = None
) -> F:
    """Returns a handle for the new name. `replace` atomically deletes a filter that had it."""
    await _call(self, timeout, "rename", new_name=new_name, replace=replace)
    return type(self)(self._client, new_name, self.consistency)


async def merge(
    self: BaseFilter, source: str, *, timeout: float | None = None, **options: Unpack[MergeOptions]
) -> MergeReport:
    """Adds every key of the filter named `source`. A merge that is refused changes nothing."""
    fields = _json.keywords(options, MergeOptions)
    return _json.record(MergeReport, await _call(self, timeout, "merge", source=source, **fields))


async def export(
    self: BaseFilter,
    file: FilePath | _files.Writer,
    *,
    format: FileFormat = "native",
    expected_uid: str | None = None,
    timeout: float | None = None,
) -> int:
    """Writes the filter to a path or to a binary file object, and returns the number of bytes.

    A path is replaced only by a whole file. With `expected_uid`, the export fails unless the name
    still means the filter of that uid.
    """
    request = _json.encode(format=format, expected_uid=expected_uid)
    deadline = Deadline(self._waiter, timeout)
    length = 0
    with closing(await deadline.wait(self._native.start_download(request))) as download:
        with _files.writing(file) as writer:
            while (piece := await deadline.wait(download.read())) is not None:
                await self._waiter.do_io(partial(_files.write_all, writer, piece))
                length += len(piece)
    return length
