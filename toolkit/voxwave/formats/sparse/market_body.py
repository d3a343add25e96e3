"""The lines of a Matrix Market file after its header, as columns of numbers.

Pieces of the text are parsed on all cores. One that is not plain is tidied and tried again, and
only if that fails too is it walked line by line, for the message.
"""

import itertools
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from voxwave.core.dtypes import integer_range
from voxwave.core.errors import FormatError
from voxwave.core.host import cores, in_parallel
from voxwave.formats.text.records import single_spaced

_PIECE_BYTES = 2**20
_LONGEST_LINE = 2**20
_COMMENTS = re.compile(rb"%[^\n]*")
_FORTRAN_EXPONENT = bytes.maketrans(b"dD\r\x1a", b"ee\n\n")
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
    """Exactly ``promised`` lines of these types, starting at that line of the file.

    ``adjust`` is given the columns of each piece, while they are in the cache.
    """
    start, pieces = file.tell(), enumerate(_pieces(file))
    parts: dict[int, list[Any] | None] = {}
    reading, count = threading.Lock(), 0

    def drain(_: int) -> None:
        nonlocal count
        while True:
            with reading:
                number, piece = next(pieces, (0, b""))
            if not piece or count > promised:
                return
            parsed = _parse(piece, types)
            parts[number] = parsed and adjust(parsed)
            with reading:  # a faulty piece stops the others too
                count += len(parsed[0]) if parsed else promised + 1

    in_parallel(drain, range(cores()))
    if faulty := [number for number, part in parts.items() if part is None]:
        file.seek(start)
        raise _fault(file, min(faulty), types, first_line)
    if count > promised:
        raise FormatError(f"the header promises {promised} entries, but the file holds more")
    if count < promised:
        raise FormatError(
            f"the file is cut short: its header promises {promised} entries and it holds {count}"
        )
    ordered = [part for _, part in sorted(parts.items()) if part]
    columns = [np.empty(promised, dtype) for dtype in types]
    ends = list(itertools.accumulate(len(part[0]) for part in ordered))

    def place(number: int) -> None:
        for column, values in zip(columns, ordered[number], strict=True):
            column[ends[number] - len(values) : ends[number]] = values

    in_parallel(place, range(len(ordered)))
    return columns


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    while piece := file.read(_PIECE_BYTES):
        yield piece + file.readline(_LONGEST_LINE)


def _parse(piece: bytes, types: Sequence[Any]) -> list[Any] | None:
    def attempt(text: bytes) -> list[Any] | None:
        if b"x" in text or b"X" in text or b"(" in text:  # pyarrow would take 0x10 and nan(1)
            return None
        if not text[:64].strip() and not text.strip():
            return [np.empty(0, dtype) for dtype in types]
        keys = list(map(str, range(len(types))))
        try:
            table = csv.read_csv(
                pa.BufferReader(text),
                csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=keys),
                csv.ParseOptions(delimiter=" ", quote_char=False),
                csv.ConvertOptions(
                    column_types=dict(zip(keys, map(pa.from_numpy_dtype, types), strict=True)),
                    null_values=[],
                ),
            )
        except pa.ArrowInvalid:
            return None
        return [column.to_numpy() for column in table.columns]

    def tidied() -> bytes:
        text = _COMMENTS.sub(b"", piece) if b"%" in piece else piece
        text = single_spaced(b"\n" + text.translate(_FORTRAN_EXPONENT) + b"\n")
        return text.replace(b" +", b" ").replace(b"\n+", b"\n") if b"+-" not in text else text

    return attempt(piece) or attempt(tidied())


def _fault(file: IO[bytes], good_pieces: int, types: Sequence[Any], line: int) -> FormatError:
    pieces = _pieces(file)
    line += sum(piece.count(b"\n") for piece in itertools.islice(pieces, good_pieces))
    for number, text in enumerate(next(pieces).splitlines(), line):
        cells = text.partition(b"%")[0].split()
        if cells and len(cells) != len(types):
            return FormatError(f"line {number} has {len(cells)} numbers, not {len(types)}")
        for cell, dtype in zip(cells, map(np.dtype, types), strict=False):
            is_integer, shown = dtype.kind != "f", cell[:40].decode("latin-1")
            if not _NUMBERS["i" if is_integer else "f"].fullmatch(cell):
                wanted = "a whole number" if is_integer else "a number with a decimal point"
                return FormatError(f"line {number}: {shown!r} is not {wanted}")
            if is_integer and (len(cell) > 40 or abs(int(cell)) > integer_range(dtype)[1]):
                return FormatError(f"line {number}: {shown} is out of range")
    return FormatError(f"the entries after line {line} cannot be parsed")
