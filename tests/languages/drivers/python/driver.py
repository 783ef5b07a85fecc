"""The Python driver. ../../drive describes its commands."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

import timing
from bloomsmith.v1 import filter_service_pb2 as pb
from bloomsmith.v1.batch_pb2 import Batch
from bloomsmith.v1.filter_service_pb2_grpc import FilterServiceStub
from connect import connect
from keys import pack, read_batches, unpack

T = TypeVar("T")

KEYS = [b"", b" a b ", "Grüße, café".encode(), "🌸".encode(), b"\x00\xff", b"k" * 65536]
NEAR_KEYS = [b" ", b"a b", "Grüße, cafe\u0301".encode(), "🌹".encode(), b"\x00", b"k" * 65535]
INTS = [-1, 2**53 + 1, 2**63 - 1]
NEAR_INTS = [2**32 - 1, 2**53, -(2**63)]


def show(answers: Iterable[bool]) -> None:
    print("".join("01"[answer] for answer in answers), flush=True)


def forms(name: str, keys: list[bytes], ints: list[int]) -> dict[str, Batch]:
    return {
        f"{name}:plain": Batch(keys=keys),
        f"{name}:packed": pack(keys),
        f"{name}:ints": Batch(ints=ints),
    }


def paced(replies: Iterable[T], pace: str) -> Iterator[T]:
    for number, reply in enumerate(replies):
        if pace == "slow" and number % 1000 == 0:
            time.sleep(0.01 if number else 2)
        yield reply


def stream(stub: FilterServiceStub, call: str, name: str, size: str, path: str, pace: str) -> None:
    with open(path, "rb") as file:
        keys = [key for batch in read_batches(file) for key in batch]
    batches = list(timing.split(keys, int(size)))
    packed = map(pack, batches)
    if call == "bulk":
        total = stub.BulkAdd(pb.BulkAddRequest(name=name, batch=batch) for batch in packed)
        print(total.key_count, total.new_count)
        return
    if call == "add":
        adds = (pb.AddStreamRequest(name=name, batch=batch, bitmap=True) for batch in packed)
        bitmaps = (reply.is_new_bitmap for reply in stub.AddStream(adds))
    else:
        asks = (pb.ContainsStreamRequest(name=name, batch=batch, bitmap=True) for batch in packed)
        bitmaps = (reply.maybe_bitmap for reply in stub.ContainsStream(asks))
    for bitmap, batch in zip(paced(bitmaps, pace), batches, strict=True):
        show(unpack(bitmap, len(batch)))


def main(command: str, *args: str) -> None:
    if command == "time":
        timing.run(*args)
        return
    with connect() as channel:
        stub = FilterServiceStub(channel)
        if command == "add-samples":
            for name, batch in forms(args[0], KEYS, INTS).items():
                show(stub.Add(pb.AddRequest(name=name, batch=batch)).is_new)
        elif command == "find-samples":
            for name, batch in forms(args[0], KEYS + NEAR_KEYS, INTS + NEAR_INTS).items():
                show(stub.Contains(pb.ContainsRequest(name=name, batch=batch)).maybe)
        elif command == "add-lines":
            for line in sys.stdin.buffer:
                reply = stub.Add(pb.AddRequest(name=args[0], batch=pack([line.rstrip()])))
                show([reply.is_new[0] or reply.uncertain])
        else:
            stream(stub, *args)


if __name__ == "__main__":
    main(*sys.argv[1:])
