"""The methods of both Client classes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeAlias

from . import _files, _filter_calls, _json, _native
from ._bulk import refuse_single_key
from ._handles import BaseClient, BaseFilter, C, F
from ._types import (
    ClusterStatus,
    CreateOptions,
    FilePath,
    FilterInfo,
    Funnel,
    ImportFormat,
    Key,
    KeyType,
    PolicyOptions,
    Settings,
    TemplateInfo,
)
from ._waiting import Deadline

if TYPE_CHECKING:
    from typing_extensions import Unpack

AnyClient: TypeAlias = BaseClient[BaseFilter]

PIECE_BYTES = 1 << 20


async def connect(kind: type[C], server: str | Iterable[str] | None, settings: Settings) -> C:
    native = _native.Client(_json.encode_settings(server, settings))
    try:
        return kind(native, await kind._waiter.wait(native.connect(), None))
    except BaseException:
        native.close()
        raise


async def _call(self: AnyClient, timeout: float | None, call: str, **fields: object) -> Any:
    request = _json.encode(call=call, **fields)
    reply = await self._waiter.wait(self._native.call(self.consistency, request), timeout)
    return json.loads(reply)


async def create(
    self: BaseClient[F],
    name: str,
    *,
    timeout: float | None = None,
    **options: Unpack[CreateOptions],
) -> F:
    """Creates a filter, unless there is one of that name and spec, and returns its handle.

    A filter that is there already keeps its own policy.
    """
    created = self.filter(name)
    await _filter_calls.create(created, timeout=timeout, **options)
    return created


async def list_filters(
    self: AnyClient, prefix: str = "", *, timeout: float | None = None
) -> list[FilterInfo]:
    """Describes the filters whose names start with `prefix`, in the order of their names."""
    return [_json.filter_info(info) for info in await _call(self, timeout, "list", prefix=prefix)]


async def import_file(
    self: AnyClient,
    name: str,
    file: FilePath | _files.Reader,
    *,
    format: ImportFormat = "native",
    funnel: Funnel | None = None,
    key_type: KeyType | None = None,
    expect: Iterable[Key] = (),
    capacity: int | None = None,
    fp_rate: float | None = None,
    merge: bool = False,
    force: bool = False,
    stack: bool = False,
    timeout: float | None = None,
    **policy: Unpack[PolicyOptions],
) -> FilterInfo:
    """Makes a filter of an exported file, given as a path or as a binary file object.

    A Guava file needs the `funnel` that it was built with, and Spark's file of integers the
    `key_type`. To catch a wrong one, `expect` has up to 1,000 keys that the file must hold.

    A file from RedisBloom or Spark, or from Guava with `stack`, becomes a base of a filter that
    grows. `capacity` and `fp_rate` are for that filter's new keys.

    `merge` adds the file's keys to an existing filter, with `force` and `stack` as in
    `Filter.merge`. A merge takes no policy.
    """
    refuse_single_key(expect)
    request = _json.encode(
        name=name,
        format=format,
        funnel=funnel,
        key_type=key_type,
        capacity=_json.whole(capacity),
        fp_rate=fp_rate,
        merge=merge,
        force=force,
        stack=stack,
        policy=_json.keywords(policy, PolicyOptions),
    )
    deadline = Deadline(self._waiter, timeout)
    start = self._native.start_upload(request, list(expect))
    with _files.reading(file) as reader:
        with closing(await deadline.wait(start)) as upload:
            while piece := await self._waiter.do_io(lambda: reader.read(PIECE_BYTES)):
                await deadline.wait(upload.write(piece))
            return _json.filter_info(json.loads(await deadline.wait(upload.finish())))


async def set_template(
    self: AnyClient,
    prefix: str,
    *,
    max_filters: int | None = None,
    max_total_bytes: int | None = None,
    timeout: float | None = None,
    **options: Unpack[CreateOptions],
) -> TemplateInfo:
    """Has the first add to a name under `prefix` create its filter, with this spec and policy.

    It replaces any template of that prefix. Filters that exist stay as they are, and count against
    its bounds.
    """
    bounds = {"max_filters": max_filters, "max_total_bytes": max_total_bytes}
    fields = {"prefix": prefix, **bounds, **_json.spec_and_policy(options)}
    return _json.template_info(await _call(self, timeout, "set_template", **fields))


async def list_templates(
    self: AnyClient, prefix: str = "", *, timeout: float | None = None
) -> list[TemplateInfo]:
    """Describes the templates that may cover a name which starts with `prefix`, in order."""
    templates = await _call(self, timeout, "list_templates", prefix=prefix)
    return [_json.template_info(template) for template in templates]


async def delete_template(self: AnyClient, prefix: str, *, timeout: float | None = None) -> None:
    """Deletes a template, and leaves its filters."""
    await _call(self, timeout, "delete_template", prefix=prefix)


async def status(self: AnyClient, *, timeout: float | None = None) -> ClusterStatus:
    """Describes every replica, as one of them sees it. That one need not be healthy."""
    return _json.cluster_status(await _call(self, timeout, "status"))


async def note_backup(self: AnyClient, *, timeout: float | None = None) -> None:
    """Tells one replica that a backup has succeeded, for the alert on an old backup."""
    await _call(self, timeout, "note_backup")


async def remove_replicas(
    self: AnyClient, addresses: Iterable[str], *, timeout: float | None = None
) -> list[str]:
    """Takes replicas out, waits until the others have their keys, and returns those others."""
    if isinstance(addresses, str):
        raise TypeError("expected a collection of addresses, not a single str")
    return list(await _call(self, timeout, "remove_replicas", addresses=list(addresses)))


async def recover(self: AnyClient, *, accept_loss: bool, timeout: float | None = None) -> str:
    """Founds a new cluster from one survivor, whose address alone this client must have.

    Returns what is kept and what may be lost. Without `accept_loss` it changes nothing.
    """
    return str(await _call(self, timeout, "recover", accept_loss=accept_loss))


async def close(self: AnyClient) -> None:
    """Refuses further calls, and hangs up once those in progress have ended."""
    self._native.close()
