"""Times adds and queries through the stubs, or through redis-py."""

import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import redis

from bloomsmith.v1 import filter_service_pb2 as pb
from bloomsmith.v1.batch_pb2 import Batch
from bloomsmith.v1.filter_service_pb2_grpc import FilterServiceStub
from connect import connect
from keys import pack, unpack

KEY_BYTES = 16
REDIS_KEYS_AHEAD = 32_000

Batches = Iterable[list[bytes]]
Counter = Callable[[bool, Batches], int]


def split(keys: list[bytes], size: int) -> Iterator[list[bytes]]:
    return (keys[at : at + size] for at in range(0, len(keys), size))


def unary(stub: FilterServiceStub, name: str, add: bool, batches: Batches) -> int:
    plain = (Batch(keys=keys) for keys in batches)
    if add:
        return sum(sum(stub.Add(pb.AddRequest(name=name, batch=b)).is_new) for b in plain)
    return sum(sum(stub.Contains(pb.ContainsRequest(name=name, batch=b)).maybe) for b in plain)


def stream(stub: FilterServiceStub, name: str, add: bool, batches: Batches) -> int:
    counts: list[int] = []

    def packed() -> Iterator[Batch]:
        for keys in batches:
            counts.append(len(keys))
            yield pack(keys)

    if add:
        adds = (pb.AddStreamRequest(name=name, batch=b, bitmap=True) for b in packed())
        bitmaps = (reply.is_new_bitmap for reply in stub.AddStream(adds))
    else:
        asks = (pb.ContainsStreamRequest(name=name, batch=b, bitmap=True) for b in packed())
        bitmaps = (reply.maybe_bitmap for reply in stub.ContainsStream(asks))
    return sum(unpack(bitmap, counts[i]).count(True) for i, bitmap in enumerate(bitmaps))


def pipelined(link: redis.Connection, name: str, window: int, add: bool, batches: Batches) -> int:
    """Uses the connection itself, since a Pipeline leaves the server idle while it encodes."""
    yes = unanswered = 0
    for keys in batches:
        link.send_command("BF.MADD" if add else "BF.MEXISTS", name, *keys)
        unanswered += 1
        if unanswered > window:
            yes += link.read_response().count(1)
            unanswered -= 1
    return yes + sum(int(link.read_response().count(1)) for _ in range(unanswered))


def run(mode: str, address: str, name: str, size: str, path: str) -> None:
    data = Path(path).read_bytes()
    keys = [data[at : at + KEY_BYTES] for at in range(0, len(data), KEY_BYTES)]
    first, second = keys[: len(keys) // 2], keys[len(keys) // 2 :]

    count: Counter
    if mode == "redis":
        host, _, port = address.rpartition(":")
        link = redis.Connection(host=host, port=int(port))
        link.connect()
        count = partial(pipelined, link, name, max(2, REDIS_KEYS_AHEAD // int(size)))
    else:
        stub = FilterServiceStub(connect())
        stub.GetFilter(pb.GetFilterRequest(name=name))
        count = partial(unary if mode == "unary" else stream, stub, name)

    for add, half in (True, first), (False, first), (False, second):
        start = time.perf_counter()
        yes = count(add, split(half, int(size)))
        print(yes, f"{time.perf_counter() - start:.6f}")
