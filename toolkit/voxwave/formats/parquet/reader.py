"""Reading Parquet as a table, which is held in memory."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet, types

from voxwave.core.columns import Column
from voxwave.core.errors import FormatError, VoxwaveError
from voxwave.core.limits import require_memory, require_sane_expansion
from voxwave.formats.base import Source
from voxwave.formats.columns import TableSource
from voxwave.formats.opening import ReadOptions
from voxwave.formats.parquet import PARQUET

# Arrow's cells, NumPy's, and the joined series.
_BYTES_A_CELL = 24


@contextmanager
def _damage_as_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        if isinstance(error, VoxwaveError) or getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())[:120]
        raise FormatError(f"the Parquet file is damaged or cut short ({cause})") from error


def open_parquet(file: IO[bytes], options: ReadOptions) -> Source:
    with file, _damage_as_errors():
        stored = parquet.ParquetFile(file, page_checksum_verification=True)
        facts = stored.metadata
        groups = [facts.row_group(number) for number in range(facts.num_row_groups)]
        cells = max(facts.num_rows, sum(group.num_rows for group in groups)) * facts.num_columns
        require_sane_expansion(cells, os.fstat(file.fileno()).st_size)
        size = _BYTES_A_CELL * cells + sum(group.total_byte_size for group in groups)
        require_memory(size, "a table of this size")
        # Threads could outlive a Python that exits, and would then read from its file.
        table = stored.read(use_threads=False)
        table.validate(full=True)
        columns, notes = [], []
        for place, (name, values) in enumerate(_in_order(table)):
            if column := _column(name, values, place, options.text.missing):
                columns.append(column)
            else:
                notes.append(f"column {name!r} holds {values.type}, and is left out")
    return TableSource(PARQUET, columns, options.table, notes, options.text.missing)


def _in_order(table: Any) -> list[tuple[str, Any]]:
    """pandas stores its index last. It goes first, unless it merely numbers the rows."""
    index = []
    with suppress(TypeError, ValueError, LookupError):
        index = [
            name for name in table.schema.pandas_metadata["index_columns"] if isinstance(name, str)
        ]
    pairs = sorted(
        zip(table.column_names, table.columns, strict=True), key=lambda pair: pair[0] not in index
    )
    return [
        ("index" if is_unnamed else name, values)
        for name, values in pairs
        if not ((is_unnamed := name.startswith("__index_level_")) and types.is_integer(values.type))
    ]


def _column(name: str, values: Any, place: int, marks: tuple[str, ...]) -> Column | None:
    kind = values.type
    if types.is_dictionary(kind):
        return _column(name, values.cast(kind.value_type), place, marks)
    if types.is_timestamp(kind):
        dates = values.cast(pa.timestamp(kind.unit)).to_numpy()
        return Column(name, dates, place, utc_offset=_offset(values) if kind.tz else None)
    if types.is_date(kind):
        return Column(name, values.cast(pa.timestamp("us")).to_numpy(), place)
    if types.is_time(kind):
        ticks = values.cast(pa.time64("ns")).cast(pa.int64())
        return Column(name, ticks.cast(pa.duration("ns")).to_numpy(), place)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return Column(
            name, _text_or_numbers(values.cast(pa.large_string()).combine_chunks(), marks), place
        )
    if (
        types.is_decimal(kind)
        or types.is_null(kind)
        or (types.is_boolean(kind) and values.null_count)
    ):
        return Column(name, values.cast(pa.float64()).to_numpy(), place)
    if types.is_integer(kind) and values.null_count:
        whole = pc.fill_null(values, 0).to_numpy()
        is_wide = max(-int(whole.min()), int(whole.max())) > 2**53
        exact = whole.astype(np.longdouble if is_wide else np.float64)
        return Column(name, np.where(values.is_null().to_numpy(), np.nan, exact), place)
    is_plain = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    return Column(name, values.to_numpy(), place) if is_plain or types.is_duration(kind) else None


def _text_or_numbers(cells: Any, marks: tuple[str, ...]) -> Any:
    """A mark for a missing value makes text of a column of numbers."""
    from voxwave.formats.text import numbers

    marked = numbers.without_marks(cells, marks) if marks else cells
    values = (
        None if marked.equals(cells) else numbers.plain_numbers(numbers.without_missing(marked))
    )
    return numbers.as_numpy(pc.fill_null(cells, "")) if values is None else values


def _offset(dates: Any) -> int:
    """In minutes, if all share one; or else 0, for UTC."""
    local, utc = pc.local_timestamp(dates), dates.cast(pa.timestamp(dates.type.unit))
    offsets = pc.unique(pc.subtract(local, utc).drop_null().cast(pa.duration("s"))).to_pylist()
    return int(offsets[0] // timedelta(minutes=1)) if len(offsets) == 1 else 0
