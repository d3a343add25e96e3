"""The samples that each window holds, along one axis."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.calendar_lengths import by_calendar, parse_months
from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.regions import as_slice
from voxwave.core.units import Quantity, parse_interval


class Windows(NamedTuple):
    """Window i starts at ``first + i``, and has ``size`` samples. It is cut off at the ends."""

    first: int
    size: int
    #: On an uneven axis, these take the place of those: each window's start, and each one's stop.
    bounds: Any = None

    def reach(self, span: range, length: int) -> range:
        """Return the samples that the windows of a span hold."""
        if self.bounds is not None and span:
            return range(int(self.bounds[0, span.start]), int(self.bounds[1, span.stop - 1]))
        stop = span.stop + self.first + self.size - 1
        return range(max(span.start + self.first, 0), min(stop, length))

    def within(self, span: range, held: range) -> "Windows":
        """Return the windows of a span, as they lie in a block that holds some samples."""
        bounds = None if self.bounds is None else self.bounds[:, as_slice(span)] - held.start
        return Windows(self.first + span.start - held.start, self.size, bounds)

    def listed(self, count: int, length: int) -> Any:
        """Return the starts and the stops of the first so many windows."""
        if self.bounds is not None:
            return self.bounds
        bounds = np.arange(self.first, self.first + count) + np.array([[0], [self.size]])
        is_cut = self.first < 0 or self.first + count + self.size > length
        return bounds.clip(0, length) if is_cut else bounds


def parse_window(given: Any) -> Quantity:
    width = parse_months(given) or parse_interval(given)
    if not 0 < width.value < math.inf or (not width.unit and width.value % 1):
        raise ParameterError(
            f"a window is a whole number from 1, or a length such as 7d; not {width}"
        )
    return width


def windows_along(source: Description, axis: int, width: Quantity, is_causal: bool) -> Windows:
    """As in pandas, a length takes the samples after its start, up to and with its end."""
    if source.axes[axis] != "T" or source.dimensions[axis].direction > 0:
        return _in_row_order(source, axis, width, is_causal)
    # With the newest row first, the windows are those of the sorted rows.
    length = source.shape[axis]
    rising = source.dimensions[axis].cut(range(length)[::-1]).coordinate
    first, size, bounds = _in_row_order(
        source.with_coordinate(axis, rising), axis, width, is_causal
    )
    return Windows(1 - first - size, size, None if bounds is None else length - bounds[::-1, ::-1])


def _in_row_order(source: Description, axis: int, width: Quantity, is_causal: bool) -> Windows:
    length = source.shape[axis]
    own = source.coordinate(axis)
    dated = by_calendar(own, width)
    if own and width.unit and not own.assumed_step and length > 1:
        return _by_coordinate(own, dated or _measured(own, width, source.names[axis]), is_causal)
    samples = min(width.value / source.step_in(width, axis), 2 * length) if length > 1 else 1
    if not width.unit:
        before = int(samples) - 1 if is_causal else int(samples) // 2
        after = int(samples) - 1 - before
    else:
        half = samples if is_causal else samples / 2
        before = math.ceil(half * (1 - 1e-9)) - 1
        after = 0 if is_causal else math.floor(half * (1 + 1e-9))
    before, after = (min(one, max(length - 1, 0)) for one in (before, after))
    return Windows(-before, before + after + 1)


def _measured(own: Column, width: Quantity, name: str) -> tuple[Any, float]:
    """Return the rows' distances from the first, and the width in their unit."""
    if own.values.dtype.kind not in "iufmM":
        raise ShapeError(f"the coordinate {own.label} is not numbers; give --window a count")
    if not own.is_ordered:
        raise ShapeError(
            f"the coordinate {own.label} has gaps or is out of order; sort the rows, or give "
            "--window a count of them"
        )
    return own.offsets, width.to(own.unit_for(width.unit, name, "a count of rows"))


def _by_coordinate(own: Column, measured: tuple[Any, float], is_causal: bool) -> Windows:
    offsets, extent = measured
    positions = abs(offsets)
    # A row that lies on a window's edge, but for rounding, is taken to lie on it.
    slack = 4 * np.spacing(positions[-1] + extent)
    if offsets is not own.offsets:
        slack = 1e-10  # months since an epoch are larger than these offsets
    elif own.values.dtype.kind == "f":
        slack += 2 * float(np.spacing(abs(own.values).max()))
    rows = np.arange(len(positions))
    back = extent if is_causal else extent / 2
    starts = np.minimum(np.searchsorted(positions, positions - back + slack, "right"), rows)
    stops = rows + 1 if is_causal else np.searchsorted(positions, positions + back + slack, "right")
    before = int((rows - starts).max())
    even = Windows(-before, before + int((stops - rows).max()))
    bounds = np.stack([starts, stops])
    is_even = np.array_equal(even.listed(len(rows), len(rows)), bounds)
    return even if is_even else even._replace(bounds=bounds)
