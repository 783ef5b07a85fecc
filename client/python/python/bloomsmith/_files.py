"""The files of imports and exports, which a program gives as paths or as open files."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from ._types import FilePath


class Reader(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Writer(Protocol):
    def write(self, data: bytes, /) -> object: ...


@contextlib.contextmanager
def reading(file: FilePath | Reader) -> Iterator[Reader]:
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:
            yield opened
    else:
        yield file


@contextlib.contextmanager
def writing(file: FilePath | Writer) -> Iterator[Writer]:
    if not isinstance(file, str | os.PathLike):
        yield file
    elif os.path.exists(file) and not os.path.isfile(file):
        # A pipe or a device must not be replaced.
        with open(file, "wb") as opened:
            yield opened
    else:
        with _replacing(Path(file).resolve()) as opened:
            yield opened


@contextlib.contextmanager
def _replacing(path: Path) -> Iterator[Writer]:
    """Leaves any old file as it is until the new one is whole and on the disk."""
    partial = path.with_name(f".bloomsmith-{secrets.token_hex(8)}.partial")
    try:
        with partial.open("xb") as opened:
            if path.exists():
                shutil.copymode(path, partial)
            yield opened
            opened.flush()
            os.fsync(opened.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_all(writer: Writer, piece: bytes) -> None:
    """An unbuffered file may take only a part."""
    while piece:
        written = writer.write(piece)
        piece = piece[written:] if isinstance(written, int) else b""
