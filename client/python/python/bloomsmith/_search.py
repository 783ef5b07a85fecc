"""What the searches of both APIs share."""

from collections.abc import Iterable
from contextlib import closing

from . import _native
from ._bulk import Source
from ._types import Consistency, Found, Selection
from ._waiting import Deadline


def select(names: Iterable[str] | None, prefix: str | None, allow_missing: bool) -> Selection:
    if isinstance(names, str):
        raise TypeError("expected a collection of names, not a single str")
    return None if names is None else list(names), prefix, allow_missing


async def search_all(
    client: _native.Client,
    consistency: Consistency,
    selection: Selection,
    any_only: bool,
    source: Source,
    deadline: Deadline,
) -> Found:
    with closing(source):
        start = client.start_search(consistency, selection, any_only)
        with closing(await deadline.wait(start)) as searcher:
            while True:
                await source.fill(may_wait=True)
                if source.failure:
                    raise source.failure
                await deadline.wait(searcher.ask(source.buffer))
                # An asynchronous source goes on meanwhile, and may have ended by failing.
                if source.has_ended and source.buffer.is_empty() and not source.failure:
                    return Found(*searcher.finish())
