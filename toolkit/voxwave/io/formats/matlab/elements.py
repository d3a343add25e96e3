"""A check of a variable's tags, before SciPy reads it: a wrong one crashes the whole process."""

import os
import struct
import zlib
from collections.abc import Iterator
from typing import IO

_HEADER_BYTES = 128
_PIECE_BYTES = 2**16
_MATRIX = 14
_COMPRESSED = 15
_PLAIN_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_CELL = 1
_STRUCT = 2
_OBJECT = 3
_SPARSE = 5
_FUNCTION = 16
_OPAQUE = 17
#: The plain elements between the flags of a container and the matrices in it.
_BEFORE_MEMBERS = {_CELL: 2, _STRUCT: 4, _OBJECT: 5, _FUNCTION: 2, _OPAQUE: 3}
_IS_COMPLEX = 0x800
_DEEPEST = 100


class _Stream:
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces
        self._held = b""
        self.place = 0

    def read(self, count: int) -> bytes:
        while len(self._held) < count and (piece := next(self._pieces, b"")):
            self._held += piece
        taken = self._held[:count]
        self._held = self._held[count:]
        self.place += count
        return taken

    def skip(self, count: int) -> None:
        for done in range(0, count, _PIECE_BYTES):
            if not self.read(min(count - done, _PIECE_BYTES)):
                return


def check_variable(file: IO[bytes], number: int) -> None:
    """Raises as SciPy does for other damage. A file of level 4 has no tags."""
    header = os.pread(file.fileno(), _HEADER_BYTES, 0)
    if 0 in header[:4]:
        return
    order = "<" if header.endswith(b"IM") else ">"
    stop = _HEADER_BYTES
    for _ in range(number + 1):
        kind, size = struct.unpack(f"{order}2I", os.pread(file.fileno(), 8, stop))
        start = stop
        stop = stop + 8 + size
    is_packed = kind == _COMPRESSED
    places = range(start + 8 if is_packed else start, stop, _PIECE_BYTES)
    pieces = (os.pread(file.fileno(), min(stop - place, _PIECE_BYTES), place) for place in places)
    _check_matrix(_Stream(_unpacked(pieces) if is_packed else pieces), order, 0)


def _unpacked(pieces: Iterator[bytes]) -> Iterator[bytes]:
    unpacker = zlib.decompressobj()
    for piece in pieces:
        while plain := unpacker.decompress(piece, _PIECE_BYTES):
            yield plain
            piece = unpacker.unconsumed_tail


def _check_matrix(stream: _Stream, order: str, depth: int) -> None:
    kind, size = struct.unpack(f"{order}2I", stream.read(8))
    if kind != _MATRIX or depth > _DEEPEST:
        raise ValueError("a matrix is missing, or is nested too deeply")
    if not size:
        return
    stop = stream.place + size
    _, _, flags, _ = struct.unpack(f"{order}4I", stream.read(16))
    holds = flags & 0xFF
    numbers = (5 if holds == _SPARSE else 3) + bool(flags & _IS_COMPLEX)
    for left in reversed(range(_BEFORE_MEMBERS.get(holds, numbers))):
        kind, size = struct.unpack(f"{order}2I", stream.read(8))
        if kind & 0xFFFF not in _PLAIN_TYPES:
            raise ValueError(f"an element has the unknown type {kind & 0xFFFF}")
        # A short element lies within its tag. The values of a lone array need not be unpacked.
        if kind <= 0xFFFF and (left or depth or holds in _BEFORE_MEMBERS):
            stream.skip(size + -size % 8)
    while holds in _BEFORE_MEMBERS and stream.place < stop:
        _check_matrix(stream, order, depth + 1)
