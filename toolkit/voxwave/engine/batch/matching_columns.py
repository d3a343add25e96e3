"""Lining up the columns of a batch's tables, which may differ in their names and kinds."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.inputs import HeldArray
from voxwave.core.zones import offset_text
from voxwave.data.tabulating import columns_of
from voxwave.io.formats.shared.tables import row_positions

#: A column's name, and how many columns of that name come before it.
Key = tuple[str, int]


def keyed_columns(rows: HeldArray) -> dict[Key, Column]:
    """Evenly spaced rows get their times, as they do in a table of their own."""
    description = rows.description
    if positions := row_positions(description):
        listed = replace(positions, values=positions.values[0 : len(rows.block)])
        description = description.with_coordinate(0, listed)
    seen: Counter[str] = Counter()
    keyed = {}
    for place, column in enumerate(columns_of(rows.block, description)):
        name = column.name or f"column{place}"
        keyed[name, seen[name]] = column if column.name else replace(column, name=name)
        seen[name] += 1
    return keyed


def by_name(tables: Sequence[Mapping[Key, Column]]) -> dict[Key, list[Column]]:
    """Return the columns of each name. A name that the first table lacks keeps its neighbours."""
    order = list(tables[0])
    for own in tables[1:]:
        at = len(order)
        for key in reversed(list(own)):
            if key not in order:
                order.insert(at, key)
            at = order.index(key)
    return {key: [own[key] for own in tables if key in own] for key in order}


def kind_of(column: Column) -> Hashable:
    """Columns of one kind can be one array. Nanoseconds do not reach all that other dates do."""
    dtype = column.values.dtype
    if column.holds_times:
        return dtype.kind, column.utc_offset is None, np.datetime_data(dtype)[0] == "ns"
    return "numbers" if dtype.kind in "biufc" else "text"


def as_text(column: Column) -> list[str]:
    """Spell the values as they are, for a column in which other inputs have another kind."""
    values: Any = column.values
    kind = values.dtype.kind
    if kind == "f":
        values = np.strings.mod("%.17g", values)
    elif kind == "S":
        values = np.strings.decode(values, "latin-1")
    elif kind == "m":
        return list(map(str, values.astype("m8[us]").tolist()))
    elif kind == "M" and column.utc_offset is not None:
        minutes = (column.local - values).astype("m8[m]").astype(int).tolist()
        pairs = zip(column.local, minutes, strict=True)
        return ["NaT" if np.isnat(date) else f"{date}{offset_text(ahead)}" for date, ahead in pairs]
    return list(map(str, values if kind == "M" else values.tolist()))
