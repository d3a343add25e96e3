"""Reading Parquet as a table, which is held in memory."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet, types

from voxwave.core.columns import Column
from voxwave.core.errors import FormatError, VoxwaveError
from voxwave.core.limits import require_memory, require_sane_expansion
from voxwave.core.zones import NamedZone, ObservedZone, Zone, zone_of_rows
from voxwave.data.tabulating import with_row_labels
from voxwave.io.contract import Format, Source
from voxwave.io.formats.parquet.metadata import CLOCK_CHANGES, with_recorded_spectrum
from voxwave.io.formats.shared.tables import TableSource
from voxwave.io.formats.text import numbers
from voxwave.io.read_options import ReadOptions

# Arrow's cells, NumPy's, and the joined series.
_BYTES_A_CELL = 24
_UNNAMED_INDEX = "__index_level_"


@contextmanager
def _damage_as_errors() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        if isinstance(error, VoxwaveError) or getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split())[:120]
        raise FormatError(f"the Parquet file is damaged or cut short ({cause})") from error


def open_parquet(found: Format, file: IO[bytes], options: ReadOptions) -> Source:
    with file, _damage_as_errors():
        stored = parquet.ParquetFile(file, page_checksum_verification=True)
        facts = stored.metadata
        groups = [facts.row_group(number) for number in range(facts.num_row_groups)]
        _require_rows(sum(group.num_rows for group in groups), facts.num_rows)
        cells = facts.num_rows * facts.num_columns
        require_sane_expansion(cells, os.fstat(file.fileno()).st_size)
        size = _BYTES_A_CELL * cells + sum(group.total_byte_size for group in groups)
        require_memory(size, "a table of this size")
        # Threads could outlive a Python that exits, and would then read from its file.
        table = stored.read(use_threads=False)
        table.validate(full=True)
        _require_rows(table.num_rows, facts.num_rows)
        _require_whole_groups(groups, stored.schema)
        table = _with_far_dates(table, stored, file)
        fields, labels = _in_order(table)
        columns = []
        warnings = []
        for place, (field, values) in enumerate(fields):
            if column := _column(field.name, values, place, options.text.missing):
                columns.append(_with_clock_changes(column, field))
            else:
                warnings.append(f"column {field.name!r} holds {values.type}, and is left out")
        if labels is not None:
            columns = with_row_labels(labels, columns, options.table)
    source = TableSource(found, columns, options.table, warnings, options.text.missing)
    source.description = with_recorded_spectrum(
        source.description, table.schema.metadata or {}, has_all_columns=not options.table.columns
    )
    return source


def _require_rows(found: int, declared: int) -> None:
    if found != declared:
        raise FormatError(
            f"the Parquet file is damaged: it declares {declared} rows, but holds {found}"
        )


def _require_whole_groups(groups: list[Any], schema: Any) -> None:
    """A column without lists has one value a row, and pyarrow would drop those beyond."""
    flat = [place for place in range(len(schema)) if not schema.column(place).max_repetition_level]
    for group in groups:
        for place in flat:
            _require_rows(group.column(place).num_values, group.num_rows)


def _with_far_dates(table: Any, stored: Any, file: IO[bytes]) -> Any:
    """INT96 times are read in nanoseconds, which wrap beyond the years 1677 to 2262."""
    leaves = (stored.schema.column(place) for place in range(len(stored.schema)))
    names = {leaf.path for leaf in leaves if leaf.physical_type == "INT96"}
    if not names:
        return table
    coarse = parquet.ParquetFile(file, coerce_int96_timestamp_unit="us").read(use_threads=False)
    for place, field in enumerate(table.schema):
        if field.name in names:
            fine, far = (pc.fill_null(one[place].cast(pa.int64()), 0) for one in (table, coarse))
            if (fine.to_numpy() // 1000 != far.to_numpy()).any():
                table = table.set_column(place, coarse.field(place), coarse[place])
    return table


def _in_order(table: Any) -> tuple[list[tuple[Any, Any]], Any]:
    """Return the fields with their values, and an unnamed index of integers if there is one.

    pandas stores its index last, or a range only in its metadata. An index goes first.
    """
    pairs = list(zip(table.schema, table.columns, strict=True))
    index = []
    with suppress(TypeError, ValueError, LookupError):
        for level in table.schema.pandas_metadata["index_columns"]:
            if isinstance(level, str):
                index.append(level)
            elif len(span := range(level["start"], level["stop"], level["step"])) == len(table):
                index.append(str(level["name"] or _UNNAMED_INDEX))
                counted = np.arange(span.start, span.stop, span.step)
                pairs.append((pa.field(index[-1], pa.int64()), pa.chunked_array([counted])))
    pairs.sort(key=lambda pair: pair[0].name not in index)
    unnamed = [pair for pair in pairs if pair[0].name.startswith(_UNNAMED_INDEX)]
    if len(unnamed) == 1 and types.is_integer(unnamed[0][0].type) and not unnamed[0][1].null_count:
        return [pair for pair in pairs if pair is not unnamed[0]], unnamed[0][1].to_numpy()
    return [
        (field.with_name("index") if field.name.startswith(_UNNAMED_INDEX) else field, values)
        for field, values in pairs
    ], None


def _column(name: str, values: Any, place: int, marks: tuple[str, ...]) -> Column | None:
    kind = values.type
    if types.is_dictionary(kind):
        return _column(name, values.cast(kind.value_type), place, marks)
    if types.is_timestamp(kind):
        return _dates(name, values, place)
    if types.is_date(kind):
        return Column(name, values.cast(pa.timestamp("us")).to_numpy(), place)
    if types.is_time(kind):
        ticks = values.cast(pa.time64("ns")).cast(pa.int64())
        return Column(name, ticks.cast(pa.duration("ns")).to_numpy(), place)
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return Column(
            name, _text_or_numbers(values.cast(pa.large_string()).combine_chunks(), marks), place
        )
    if types.is_decimal(kind):
        # Only by way of its digits does 19.99 become the nearest float.
        digits = values.cast(pa.large_string()).combine_chunks()
        is_text = numbers.holds_identifiers(digits)
        exact = numbers.as_numpy(digits.fill_null("")) if is_text else numbers.plain_numbers(digits)
        return Column(name, exact, place)
    if types.is_null(kind) or (types.is_boolean(kind) and values.null_count):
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
    marked = numbers.without_marks(cells, marks) if marks else cells
    is_text = marked.equals(cells) or numbers.holds_identifiers(marked)
    values = None if is_text else numbers.plain_numbers(numbers.without_missing(marked))
    return numbers.as_numpy(pc.fill_null(cells, "")) if values is None else values


def _dates(name: str, values: Any, place: int) -> Column:
    kind = values.type
    instants = values.cast(pa.timestamp(kind.unit)).to_numpy()
    if not kind.tz:
        return Column(name, instants, place)
    named: Zone | None = NamedZone(kind.tz) if _may_change(kind.tz) else None
    offset, zone = zone_of_rows(instants, pc.local_timestamp(values).to_numpy() - instants, named)
    return Column(name, instants, place, utc_offset=offset, zone=zone)


def _may_change(zone: str) -> bool:
    return not zone.startswith(("+", "-", "Etc/")) and zone.upper() not in ("UTC", "GMT", "Z")


def _with_clock_changes(column: Column, field: Any) -> Column:
    """Another program may have given the column a zone since, and that one holds."""
    stored = (field.metadata or {}).get(CLOCK_CHANGES)
    if stored and column.utc_offset == 0 and not column.zone:
        with suppress(TypeError, ValueError):
            changes, minutes = (tuple(map(int, part)) for part in json.loads(stored))
            if len(minutes) == len(changes) + 1 and max(map(abs, minutes)) < 24 * 60:
                return replace(column, zone=ObservedZone(changes, minutes))
    return column
