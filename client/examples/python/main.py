"""A tour of bloomsmith. The argument is a text file with one key a line."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_status import rpc_status

from bloomsmith.v1 import filter_service_pb2 as pb
from bloomsmith.v1.batch_pb2 import Batch
from bloomsmith.v1.error_pb2 import ERROR_REASON_FILTER_NOT_FOUND, ErrorReason
from bloomsmith.v1.filter_pb2 import KEY_TYPE_BYTES, KEY_TYPE_INT64, FilterSpec, KeyType
from bloomsmith.v1.filter_service_pb2_grpc import FilterServiceStub
from connect import connect
from keys import pack, read_batches, unpack

TIMEOUT = 30  # Seconds for a unary call, with its retries.


def create(stub: FilterServiceStub, name: str, key_type: KeyType.ValueType) -> None:
    spec = FilterSpec(capacity=1_000_000, fp_rate=1e-6, key_type=key_type)
    stub.CreateFilter(pb.CreateFilterRequest(name=name, spec=spec), timeout=TIMEOUT)


def add_and_query(stub: FilterServiceStub, name: str) -> None:
    create(stub, name, KEY_TYPE_BYTES)
    request = pb.AddRequest(name=name, batch=Batch(keys=[b"alice", b"bob"]))
    print(f"added 2 keys: {stub.Add(request, timeout=TIMEOUT).new_count} new")

    users = ["alice", "mallory"]
    batch = Batch(keys=[user.encode() for user in users])
    reply = stub.Contains(pb.ContainsRequest(name=name, batch=batch), timeout=TIMEOUT)
    for user, maybe in zip(users, reply.maybe, strict=True):
        print(f"{user}: {'maybe' if maybe else 'no'}")


def integers(stub: FilterServiceStub, name: str) -> None:
    create(stub, name, KEY_TYPE_INT64)
    ids = [2**53 + 1, 2**53]
    stub.Add(pb.AddRequest(name=name, batch=Batch(ints=ids[:1])), timeout=TIMEOUT)
    reply = stub.Contains(pb.ContainsRequest(name=name, batch=Batch(ints=ids)), timeout=TIMEOUT)
    for key, maybe in zip(ids, reply.maybe, strict=True):
        print(f"{key}: {'maybe' if maybe else 'no'}")


def load(stub: FilterServiceStub, name: str, batches: Iterable[list[bytes]]) -> None:
    create(stub, name, KEY_TYPE_BYTES)
    reply = stub.BulkAdd(pb.BulkAddRequest(name=name, batch=pack(keys)) for keys in batches)
    print(f"loaded {reply.key_count} keys: {reply.new_count} new")


def dedup(stub: FilterServiceStub, name: str, batches: Iterable[list[bytes]]) -> Iterator[bytes]:
    """Yields the keys that were not seen before.

    It adds far ahead of its consumer, so a crash or an early exit loses keys.
    To lose none, see "Deduplicate a queue" in bloomsmith's docs/recipes.md.
    """
    create(stub, name, KEY_TYPE_BYTES)
    unanswered: deque[list[bytes]] = deque()

    # gRPC runs this in a thread of its own, so sending never waits for a reply.
    def requests() -> Iterator[pb.AddStreamRequest]:
        for keys in batches:
            unanswered.append(keys)
            yield pb.AddStreamRequest(name=name, batch=pack(keys), bitmap=True)

    for reply in stub.AddStream(requests()):
        keys = unanswered.popleft()
        for key, is_new in zip(keys, unpack(reply.is_new_bitmap, len(keys)), strict=True):
            # After a retry, "seen" may be the first try's doing. A repeat is better than a loss.
            if is_new or reply.uncertain:
                yield key


def merge(stub: FilterServiceStub, target: str, source: str) -> None:
    reply = stub.Merge(pb.MergeRequest(name=target, source=source), timeout=TIMEOUT)
    print(f"merged: about {reply.report.estimated_count} keys")


def reason(error: grpc.RpcError) -> str | None:
    """The name of an ErrorReason, or None if the error is not the server's."""
    status = rpc_status.from_call(error) if isinstance(error, grpc.Call) else None
    if status is None:
        return None
    info = ErrorInfo()
    for detail in status.details:
        if detail.Unpack(info) and info.domain == "bloomsmith":
            return str(info.reason)
    return None


def typed_error(stub: FilterServiceStub, name: str) -> None:
    try:
        stub.GetFilter(pb.GetFilterRequest(name=name), timeout=TIMEOUT)
    except grpc.RpcError as error:
        if reason(error) != ErrorReason.Name(ERROR_REASON_FILTER_NOT_FOUND):
            raise
        print(f"{name}: {reason(error)}")


def main(path: str) -> None:
    with connect() as channel:
        stub = FilterServiceStub(channel)
        add_and_query(stub, "python:users")
        integers(stub, "python:ids")
        with open(path, "rb") as file:
            load(stub, "python:lines", read_batches(file))
        with open(path, "rb") as file:
            passed = sum(1 for _ in dedup(stub, "python:seen", read_batches(file)))
        print(f"deduplicated: {passed} passed")
        merge(stub, "python:lines", "python:users")
        typed_error(stub, "python:missing")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("usage: run FILE")
    main(sys.argv[1])
