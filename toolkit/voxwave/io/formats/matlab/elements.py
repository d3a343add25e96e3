"""The tags of a MATLAB file's variables. They are checked, since a wrong one crashes SciPy."""

import os
import struct
import zlib
from collections.abc import Iterator
from typing import IO

HEADER_BYTES = 128
# So much of a variable holds its class, shape and name.
_HEAD_BYTES = 2**12
_PIECE_BYTES = 2**16
_FLAGS_END = 24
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


class Element:
    """The bytes of one variable. What is wrong in them raises ValueError or struct.error."""

    def __init__(self, file: IO[bytes], order: str, start: int) -> None:
        self._fd = file.fileno()
        self._order = order
        self._start = start
        kind, size = struct.unpack(f"{order}2I", os.pread(self._fd, 8, start))
        self._is_packed = kind == _COMPRESSED
        self.stop = start + 8 + size
        #: Its first bytes, unpacked.
        self.head = self._stream().read(_HEAD_BYTES)
        _, self.unpacked_bytes, _, _, flags = struct.unpack_from(f"{order}5I", self.head)
        self.is_sparse = flags & 0xFF == _SPARSE
        self.is_object = flags & 0xFF == _OPAQUE

    def object_names(self) -> tuple[str, str]:
        """Return the name and the class of an object, which has them in place of a shape."""
        stream = _Stream(iter([self.head[_FLAGS_END:]]))
        name, _, class_name = (_read_text(stream, self._order) for _ in range(3))
        return name, class_name

    def check(self) -> None:
        _check_matrix(self._stream(), self._order, 0)

    def _stream(self) -> _Stream:
        first = self._start + 8 if self._is_packed else self._start
        places = range(first, self.stop, _PIECE_BYTES)
        pieces = (os.pread(self._fd, min(self.stop - at, _PIECE_BYTES), at) for at in places)
        return _Stream(_unpacked(pieces) if self._is_packed else pieces)


def variables_of(file: IO[bytes]) -> Iterator[Element]:
    order = "<" if os.pread(file.fileno(), HEADER_BYTES, 0).endswith(b"IM") else ">"
    size = os.fstat(file.fileno()).st_size
    start = HEADER_BYTES
    while start < size:
        element = Element(file, order, start)
        yield element
        start = element.stop


def _read_text(stream: _Stream, order: str) -> str:
    tag = stream.read(8)
    kind, size = struct.unpack(f"{order}2I", tag)
    if short_size := kind >> 16:  # A short element lies within its tag.
        return tag[4 : 4 + short_size].decode("latin-1")
    return stream.read(size + -size % 8)[:size].decode("latin-1")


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
