"""Reading Matrix Market: its header, and the matrix that its entries and its symmetry mean."""

import codecs
import gzip
import io
import zlib
from functools import partial
from typing import IO, Any, NamedTuple, cast

import numpy as np

from voxwave.core.csr import (
    Coordinates,
    check_range,
    checked_shape,
    index_type,
    require_room_for_rows,
)
from voxwave.core.errors import FormatError
from voxwave.io.formats.sparse.market_body import read_columns
from voxwave.io.formats.sparse.market_signature import GZIP, is_matrix_market

_FIELDS: dict[str, list[Any]] = {
    "real": [np.float64],
    "double": [np.float64],
    "integer": [np.int64],
    "unsigned-integer": [np.uint64],
    "complex": [np.float64, np.float64],
    "pattern": [],
}
_SYMMETRIES = ("general", "symmetric", "skew-symmetric", "hermitian")
_LONGEST_HEADER_LINE = 2**16
_MOST_HEADER_LINES = 10**6


class _Header(NamedTuple):
    is_array: bool
    field: str
    symmetry: str
    shape: tuple[int, int]
    entries: int
    lines: int


def read_market(file: IO[bytes]) -> Coordinates:
    try:
        text = _as_text(file)
        header = _read_header(text)
        places = [] if header.is_array else [index_type(max(header.shape))] * 2
        types = [*places, *_FIELDS[header.field]]
        adjust = partial(_from_zero, header.shape[: len(places)])
        numbers = read_columns(text, types, header.lines + 1, header.entries, adjust)
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise FormatError(f"the gzip file is damaged or cut short ({error})") from error
    rows, columns = _array_places(header) if header.is_array else numbers[:2]
    values = _values(numbers[len(places) :], header.entries)
    if header.symmetry != "general":
        rows, columns, values = _mirrored(rows, columns, values, header.symmetry)
    require_room_for_rows(header.shape[0])
    return Coordinates(rows, columns, values, header.shape)


def _as_text(file: IO[bytes]) -> IO[bytes]:
    start = file.read(4)
    file.seek(0)
    if start.startswith(GZIP):
        file = cast(IO[bytes], gzip.GzipFile(fileobj=file))
    start = file.read(2**12)
    file.seek(0)
    if not is_matrix_market(start):
        raise FormatError("of gzip files only Matrix Market is read; unpack it, as in <(zcat FILE)")
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    if not is_wide and b"\n" in start:
        return file
    from voxwave.io.formats.text.decoding import as_utf8  # slow to import

    return io.BytesIO(as_utf8(file.read()))


def _read_header(file: IO[bytes]) -> _Header:
    lines = enumerate(iter(lambda: file.readline(_LONGEST_HEADER_LINE), b""), 1)
    banner = next(text for _, text in lines if text.strip(b" \t\r\n\xef\xbb\xbf"))
    words = banner.decode("latin-1").lower().split()[1:]
    layout, field, symmetry = words[1:] if len(words) == 4 else ("", "", "")
    is_known = layout in ("coordinate", "array") and field in _FIELDS and symmetry in _SYMMETRIES
    if not is_known or words[0] != "matrix" or (layout, field) == ("array", "pattern"):
        raise FormatError(
            f"the banner says {' '.join(words)[:80]!r}, not a kind of matrix such as "
            "'matrix coordinate real general'"
        )
    is_array = layout == "array"
    is_continued = False
    for number, text in lines:
        is_comment = is_continued or text.lstrip().startswith(b"%")
        is_continued = is_comment and not text.endswith(b"\n")
        if number > _MOST_HEADER_LINES or (text.strip() and not is_comment):
            break
    else:
        raise FormatError("the file ends before the line that gives the matrix's size")
    sizes = text.partition(b"%")[0].split()
    if len(sizes) != 3 - is_array or not all(size.isdigit() and len(size) < 19 for size in sizes):
        wanted = "rows and columns" if is_array else "rows, columns and entries"
        raise FormatError(f"line {number} should give the numbers of {wanted}")
    rows, columns = shape = checked_shape(map(int, sizes[:2]))
    if symmetry != "general" and rows != columns:
        raise FormatError(f"a {symmetry} matrix must be square, but this is {rows}x{columns}")
    entries = int(sizes[-1])
    if is_array:
        side = rows - (symmetry == "skew-symmetric")
        entries = rows * columns if symmetry == "general" else side * (side + 1) // 2
    return _Header(is_array, field, symmetry, shape, entries, number)


def _from_zero(lengths: tuple[int, ...], numbers: list[Any]) -> list[Any]:
    """Check the indices among the numbers of some lines, and count them from 0."""
    for indices, length, name in zip(numbers, lengths, ("row", "column"), strict=False):
        check_range(indices, length, 1, name)
    return [*(indices - 1 for indices in numbers[: len(lengths)]), *numbers[len(lengths) :]]


def _array_places(header: _Header) -> tuple[Any, Any]:
    """Return the entries' places by columns; with a symmetry, only the lower triangle's."""
    if header.symmetry == "general":
        return np.divmod(np.arange(header.entries), max(header.shape[0], 1))[::-1]
    columns, rows = np.triu_indices(header.shape[0], header.symmetry == "skew-symmetric")
    return rows, columns


def _values(parts: list[Any], count: int) -> Any:
    if len(parts) == 2:
        return np.stack(parts, axis=1).view(np.complex128)[:, 0]
    return parts[0] if parts else np.ones(count)


def _mirrored(rows: Any, columns: Any, values: Any, symmetry: str) -> tuple[Any, Any, Any]:
    below = rows > columns
    above = rows < columns
    if below.any() and above.any():
        cells = np.rec.fromarrays([np.where(below, rows, columns), np.where(below, columns, rows)])
        if len(twice := np.intersect1d(cells[below], cells[above])):
            row, column = (int(index) + 1 for index in twice[0])
            raise FormatError(
                f"the file is {symmetry}, yet stores both ({row},{column}) and ({column},{row}); "
                "keep one triangle, or call it general in its banner"
            )
    beside = below | above
    if symmetry != "symmetric":
        wrong = ~beside & ((values.imag if symmetry == "hermitian" else values) != 0)
        if wrong.any():
            place = int(rows[wrong.argmax()]) + 1
            wanted = "real" if symmetry == "hermitian" else "0"
            raise FormatError(f"the file is {symmetry}, so ({place},{place}) must be {wanted}")
    images = values[beside]
    if symmetry == "skew-symmetric":
        is_unsafe = images.dtype.kind == "u" or (images == -(2**63)).any()
        images = -images.astype(np.result_type(images, float) if is_unsafe else images.dtype)
    elif symmetry == "hermitian":
        images = images.conj()
    pairs = (rows, columns[beside]), (columns, rows[beside]), (values, images)
    rows, columns, values = map(np.concatenate, pairs)
    return rows, columns, values
