"""Positions that are typed between commas, as numbers, lengths or dates."""

import os
from contextlib import suppress

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.errors import ParameterError
from voxwave.core.units import parse_number, parse_quantity
from voxwave.io.formats.text.spelling import is_clock, is_date


def listed_positions(text: str, date_order: str | None) -> Column | None:
    """Return the numbers, lengths or dates between commas, or None for a file's name."""
    items = [item.strip() for item in text.split(",")] if text.strip() else []
    numbers = [parse_number(item) for item in items]
    if all(isinstance(number, int | float) for number in numbers):
        values = np.array(numbers, np.longdouble)
        doubles = values.astype(np.float64)
        return Column("", doubles if np.array_equal(doubles, values, equal_nan=True) else values)
    if os.path.lexists(text):
        return None
    with suppress(ParameterError):
        lengths = [parse_quantity(item) for item in items]
        unit = next(length.unit for length in lengths if length.unit)
        in_unit = [length.to(unit) if length.value else 0.0 for length in lengths]
        return Column("", np.array(in_unit), unit=unit)
    if all(map(is_date, items)) or all(map(is_clock, items)):
        return _times(items, date_order)
    return None


def _times(items: list[str], date_order: str | None) -> Column:
    import pyarrow as pa  # slow to import

    from voxwave.io.formats.text.dates import parse_times
    from voxwave.io.formats.text.numbers import BadCell

    try:
        times = parse_times(pa.array(items, pa.large_string()), date_order)
    except BadCell as bad:
        raise ParameterError(f"{items[bad.row]!r} {bad.problem}") from None
    assert times
    return Column("", times.values, utc_offset=times.utc_offset)
