"""Keys on their way to the server, and answers on their way back."""

import codecs
from collections.abc import Iterable, Iterator, Sequence

from bloomsmith.v1.batch_pb2 import Batch, PackedKeys

BATCH_BYTES = 64 << 10
BITS = [[bool(byte >> bit & 1) for bit in range(8)] for byte in range(256)]


def read_batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    """Makes a key of each line that is not empty, without its ending or a byte order mark."""
    batch, size = [], 0
    for number, line in enumerate(lines):
        key = line.removesuffix(b"\n").removesuffix(b"\r")
        if number == 0:
            key = key.removeprefix(codecs.BOM_UTF8)
        if key:
            batch.append(key)
            size += len(key) + 1
        if size >= BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def pack(keys: Sequence[bytes]) -> Batch:
    data, lengths = b"".join(keys), list(map(len, keys))
    if data and lengths.count(lengths[0]) == len(lengths):
        return Batch(packed=PackedKeys(data=data, width=lengths[0]))
    return Batch(packed=PackedKeys(data=data, lengths=lengths))


def unpack(bitmap: bytes, count: int) -> list[bool]:
    answers: list[bool] = []
    for byte in bitmap:
        answers += BITS[byte]
    del answers[count:]
    return answers
