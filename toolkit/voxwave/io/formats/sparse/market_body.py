"""The lines of a Matrix Market file after its header, as columns of numbers.

Pieces of the text are parsed on all cores. One that is not plain is tidied and tried again, and
only if that fails too is it walked line by line, for the message.
"""

import io
import itertools
import math
import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from voxwave.core.dtypes import integer_range
from voxwave.core.errors import DeviceError, FormatError
from voxwave.core.limits import require_memory
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# Large pieces cost less in Python, but a small file should still reach every core.
_PIECE_BYTES = 2**22
_LEAST_PIECE_BYTES = 2**19
_LONGEST_LINE = 2**20
_LARGEST_BLOCK = 2**26
_ANY_TEXT_BYTES = 2**25
_MOST_BYTES_AN_ENTRY = 2**10
_CONVINCING_ENTRIES = 2**22
_COMMENTS = re.compile(rb"%[^\n]*")
_PLAIN_SIGNS = bytes.maketrans(b"dD\r\t\x1a", b"ee\n \n")
_NUMBERS = {
    "i": re.compile(rb"[-+]?\d+"),
    "f": re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)([ed][-+]?\d+)?|inf|infinity|nan)", re.IGNORECASE),
}


def read_columns(
    file: IO[bytes],
    types: Sequence[Any],
    first_line: int,
    promised: int,
    adjust: Callable[[list[Any]], list[Any]],
) -> list[Any]:
    """Read exactly ``promised`` lines of these types, from ``first_line`` of the file on.

    ``adjust`` is given the columns of each piece, while they are in the cache.
    """
    start = file.tell()
    pieces = enumerate(_pieces(file, promised))
    joined = _Joined(types, promised)
    reading = threading.Lock()
    faulty: list[int] = []

    def drain(_: int) -> None:
        while True:
            with reading:
                number, piece = next(pieces, (0, None))
            if not piece or faulty or joined.count > promised:
                return
            if parsed := _parse(piece(), types):
                joined.add(number, adjust(parsed))
            else:
                faulty.append(number)

    in_parallel(drain, range(cores()))
    if faulty:
        file.seek(start)
        raise _fault(file, min(faulty), types, first_line)
    if joined.count > promised:
        raise FormatError(f"the header promises {promised} entries, but the file holds more")
    if joined.count < promised:
        raise FormatError(
            f"the file is cut short: its header promises {promised} entries "
            f"and it holds {joined.count}"
        )
    if joined.too_large:
        raise joined.too_large
    return joined.columns


class _Joined:
    """Whole columns. Each piece goes in once those before it are counted, and is then let go."""

    def __init__(self, types: Sequence[Any], promised: int) -> None:
        self.count = 0
        self._next = 0
        self._waiting: dict[int, list[Any]] = {}
        self._lock = threading.Lock()
        #: Raised only once many entries are seen, since a damaged header may promise any number.
        self.too_large: DeviceError | None = None
        try:
            size = promised * sum(np.dtype(dtype).itemsize for dtype in types)
            require_memory(size, f"a matrix of the {promised} entries that the header promises")
        except DeviceError as error:
            self.too_large = error
            promised = 0
        self.columns = [np.empty(promised, dtype) for dtype in types]

    def add(self, number: int, part: list[Any]) -> None:
        ready = []
        with self._lock:
            self._waiting[number] = part
            while first := self._waiting.pop(self._next, None):
                ready.append((self.count, first))
                self.count = self.count + len(first[0])
                self._next = self._next + 1
        if self.too_large and self.count > _CONVINCING_ENTRIES:
            raise self.too_large
        for start, columns in ready:
            for column, values in zip(self.columns, columns, strict=True):
                room = column[start : start + len(values)]
                room[...] = values[: len(room)]


def _pieces(file: IO[bytes], entries: float = math.inf) -> Iterator[Callable[[], bytes]]:
    """Yield runs of whole lines. Those of a plain file are read by whoever asks for them."""
    start = file.tell()
    if isinstance(file, io.BufferedReader):
        size = os.fstat(file.fileno()).st_size
        each = min(max((size - start) // (2 * cores()) + 1, _LEAST_PIECE_BYTES), _PIECE_BYTES)
        while start < size:
            file.seek(min(start + each, size))
            stop = file.tell() + len(file.readline(_LONGEST_LINE))
            yield partial(os.pread, file.fileno(), stop - start, start)
            start = stop
        return
    # A gzip file may unpack to any amount of nothing, so the entries bound the text.
    while piece := file.read(_PIECE_BYTES):
        if file.tell() - start > _ANY_TEXT_BYTES + _MOST_BYTES_AN_ENTRY * entries:
            raise FormatError(f"the text is far too long for {entries} entries")
        yield partial(bytes.__add__, piece, file.readline(_LONGEST_LINE))


def _parse(piece: bytes, types: Sequence[Any]) -> list[Any] | None:
    def attempt(text: bytes, delimiter: str) -> list[Any] | None:
        if not text or text.isspace():
            return [np.empty(0, dtype) for dtype in types]
        # pyarrow would take 0x10. NumPy looks for the small x while the other cores work.
        if (np.frombuffer(text, np.uint8).max() >= ord("x") and b"x" in text) or b"X" in text:
            return None
        try:
            table = csv.read_csv(pa.BufferReader(text), *_options(tuple(types), delimiter))
        except pa.ArrowInvalid:
            return None
        return [column.to_numpy() for column in table.columns]

    return attempt(piece, "\t" if b"\t" in piece[:256] else " ") or attempt(_tidied(piece), " ")


@cache
def _options(types: tuple[Any, ...], delimiter: str) -> tuple[Any, ...]:
    columns = {str(number): pa.from_numpy_dtype(dtype) for number, dtype in enumerate(types)}
    return (
        csv.ReadOptions(use_threads=False, block_size=_LARGEST_BLOCK, column_names=list(columns)),
        csv.ParseOptions(delimiter=delimiter, quote_char=False),
        csv.ConvertOptions(column_types=columns, null_values=[]),
    )


def _tidied(text: bytes) -> bytes:
    """Return the text with single spaces, and without comments, plus signs and D exponents."""
    text = _COMMENTS.sub(b"", text) if b"%" in text else text
    if any(sign in text for sign in b"dD\r\t\x1a"):
        text = text.translate(_PLAIN_SIGNS)
    # NumPy lets the other cores work meanwhile, which bytes.replace would not.
    signs = np.frombuffer(b"\n" + text + b"\n", np.uint8)
    is_blank = signs == ord(" ")
    if b"+" in text:
        starts_number = (
            (signs[:-2] <= ord(" ")) & (signs[1:-1] == ord("+")) & (signs[2:] >= ord("."))
        )
        is_blank[1:-1] |= starts_number
        signs = np.where(is_blank, np.uint8(ord(" ")), signs)
    # Of a run of blanks the last stays, if a number follows; and then not at the start of a line.
    is_blank[:-1] &= signs[1:] <= ord(" ")
    signs = signs[~is_blank]
    indents = np.flatnonzero((signs[:-1] == ord("\n")) & (signs[1:] == ord(" "))) + 1
    signs[indents] = ord("\n")
    return bytes(signs)


def _fault(file: IO[bytes], good_pieces: int, types: Sequence[Any], line: int) -> FormatError:
    pieces = _pieces(file)
    line += sum(piece().count(b"\n") for piece in itertools.islice(pieces, good_pieces))
    for number, text in enumerate(next(pieces)().splitlines(), line):
        cells = text.partition(b"%")[0].split()
        if cells and len(cells) != len(types):
            return FormatError(f"line {number} has {len(cells)} numbers, not {len(types)}")
        for cell, dtype in zip(cells, map(np.dtype, types), strict=False):
            is_integer = dtype.kind != "f"
            shown = cell[:40].decode("latin-1")
            if not _NUMBERS["i" if is_integer else "f"].fullmatch(cell):
                wanted = "a whole number" if is_integer else "a number with a decimal point"
                return FormatError(f"line {number}: {shown!r} is not {wanted}")
            if is_integer and (len(cell) > 40 or abs(int(cell)) > integer_range(dtype)[1]):
                return FormatError(f"line {number}: {shown} is out of range")
    return FormatError(f"the entries after line {line} cannot be parsed")
