"""One table for the rows of all inputs of a batch."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.errors import VoxwaveError
from voxwave.core.inputs import HeldArray
from voxwave.core.regions import whole
from voxwave.data.tabulating import Tabulation, columns_of, tabulate
from voxwave.engine.batch.common_units import in_common_units
from voxwave.io.cache import SegmentCache
from voxwave.io.formats.shared.tables import row_positions
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions
from voxwave.io.writing import Output

_FILE = "file"
_BLANKS = {"U": "", "M": "NaT", "m": "NaT"}


def write_joined(output: Output, tables: Sequence[tuple[str, HeldArray]]) -> Sequence[str]:
    """Write one table whose first column names each row's input, and return the warnings.

    Columns are matched by name, and are empty for an input that lacks them.
    """
    tables = in_common_units(tables)
    found = [_keyed(_columns(rows)) for _, rows in tables]
    counts = [len(rows.block) for _, rows in tables]
    order = list(found[0])
    for own in found[1:]:
        at = len(order)
        for key in reversed(own):
            if key not in order:
                order.insert(at, key)
            at = order.index(key)
    # As Python's strings, the rows of an input share its name.
    names = np.array([name for name, _ in tables], object)
    columns = [Column(_FILE, names.repeat(counts))]
    for key in order:
        like = next(own[key] for own in found if key in own)
        blank = np.array(
            _BLANKS.get(like.values.dtype.kind, np.nan),
            like.values.dtype if like.holds_times else None,
        )
        parts = [
            own[key].values if key in own else np.full(count, blank)
            for own, count in zip(found, counts, strict=True)
        ]
        columns.append(replace(like, values=_joined(parts), place=len(columns)))
    values, description, _ = tabulate(columns, Tabulation(coordinate="none"))
    with output.errors():
        sink = output.create(description)
        if description.size:
            sink.write(whole(values.shape), values)
        sink.finish()
        output.commit()
    return sink.warnings


def inputs_in(table: str, cache: SegmentCache) -> set[str] | None:
    """Return the inputs that have rows in a joined table, or None if it cannot be read back."""
    with suppress(VoxwaveError), open_source(InputFile(table), ReadOptions(), cache) as source:
        columns = source.description.metadata.table
        for column in columns.text if columns else ():
            if column.name == _FILE:
                return set(column.values.tolist())
        return set()  # the table of a single input names none
    return None


def _columns(rows: HeldArray) -> list[Column]:
    """Evenly spaced rows get their times, as they do in a table of their own."""
    description = rows.description
    if positions := row_positions(description):
        listed = replace(positions, values=positions.values[0 : len(rows.block)])
        description = description.with_coordinate(0, listed)
    return columns_of(rows.block, description)


def _keyed(columns: Sequence[Column]) -> dict[tuple[str, int], Column]:
    """A name may come more than once."""
    seen: Counter[str] = Counter()
    keyed = {}
    for place, column in enumerate(columns):
        name = column.name or f"column{place}"
        keyed[name, seen[name]] = column if column.name else replace(column, name=name)
        seen[name] += 1
    return keyed


def _joined(parts: list[Any]) -> Any:
    """Join the columns, as text where one input has names or dates and another numbers."""
    if len({part.dtype.kind if part.dtype.kind in "UMm" else "" for part in parts}) > 1:
        parts = [
            np.strings.mod("%.17g", one) if one.dtype.kind == "f" else one.astype(str)
            for one in parts
        ]
    return np.concatenate(parts)
