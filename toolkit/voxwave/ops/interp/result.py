"""The description of a resampled input: its shape and its new coordinate."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from voxwave.core import coordinates
from voxwave.core.blocks import on_gpu, to_host
from voxwave.core.calendars import Calendar
from voxwave.core.columns import Column, Columns
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.limits import require_memory
from voxwave.core.metadata import Metadata
from voxwave.core.regions import spliced
from voxwave.core.units import Quantity, simplest
from voxwave.ops.interp.exact import Scale, exact_floats
from voxwave.ops.interp.knots import Knots, spelled_position
from voxwave.ops.interp.queries import Grid, Listed, Queries

# Fewer listed queries than this are points of interest rather than a signal.
_SHORTEST_SIGNAL = 16
# Finding out whether more are evenly spaced would slow the job down.
_LONGEST_CHECKED = 2**20


@dataclass(frozen=True)
class Resampling:
    knots: Knots
    queries: Queries
    #: The length of 1 on their scale, where that is known.
    unit: Quantity | None
    scale: Scale = field(default_factory=Scale)
    #: Whether the knots were given beside the data, rather than being its own.
    is_foreign: bool = False
    calendar: Calendar | None = None

    def all_queries(self) -> Any:
        if isinstance(self.queries, Listed):
            return to_host(self.queries.values)
        require_memory(64 * self.queries.shape[0], "a table of so many rows")
        return self.queries.take(range(self.queries.shape[0]), np)

    def shown(self, position: Any) -> str:
        """Return a position as the user would write it."""
        if self.knots.values is None and self.unit:
            return str(Quantity(float(position) * self.unit.value, self.unit.unit))
        values = self.scale.restore(np.array([position]))
        return spelled_position(
            (self.calendar.dates(values.astype(float)) if self.calendar else values)[0]
        )


def describe_result(
    source: Description, axis: int, resampling: Resampling
) -> tuple[Description, dict[str, str]]:
    """Return the result's description, and warnings by topic."""
    shape = resampling.queries.shape
    unit = resampling.unit
    warnings: dict[str, str] = {}
    is_signal = (
        isinstance(resampling.queries, Grid)
        or _SHORTEST_SIGNAL <= math.prod(shape) <= _LONGEST_CHECKED
    )
    has_grid = isinstance(source.dimensions[axis].coordinate, coordinates.Grid)
    even = resampling.queries.even_step if is_signal or unit or has_grid else None
    # A bare array need not be a signal that could alias.
    if even and is_signal and not source.metadata.is_bare and not on_gpu(resampling.knots.values):
        warnings |= _aliasing(resampling, abs(even[1]))
    spacing = None
    if even and unit:
        exact = simplest(abs(even[1])) * simplest(unit.value)
        spacing = Quantity(float(exact), unit.unit)
    if axis == 0 and source.metadata.table:
        warnings |= source.metadata.table.dropped_text("the rows are resampled")
    metadata = _metadata(source, axis, len(shape) == 1)
    if len(shape) != 1:
        new = (Axis(),) * len(shape)
    elif _needs_times(source, axis, resampling, even):
        assert unit
        times = resampling.all_queries() / float(1 / simplest(unit.to("s")))
        new = (source.dimensions[axis].with_coordinate(Column("time", times, unit="s")),)
        metadata = replace(metadata, table=Columns())
    else:
        new = (_new_axis(source.dimensions[axis], resampling, even, spacing),)
    dimensions = spliced(source.dimensions, axis, new)
    return Description(
        spliced(source.shape, axis, shape), source.dtype, dimensions, metadata
    ), warnings


def _aliasing(resampling: Resampling, step: float) -> dict[str, str]:
    knots = resampling.knots
    first, last = knots.ends
    factor = step * (knots.count - 1) / float(last - first)
    if factor <= 1.01:
        return {}
    # sinc takes no listed positions.
    is_grid = isinstance(resampling.queries, Grid)
    remedy = "for evenly spaced data, --method sinc" if is_grid else "smoothing first"
    return {
        "aliasing": f"the new samples are {factor:.3g} times as far apart, and downsampling can "
        f"alias; {remedy} prevents that"
    }


def _metadata(source: Description, axis: int, is_line: bool) -> Metadata:
    metadata = source.metadata
    name = source.names[axis]
    if name == "c":
        metadata = metadata.without_channels()
    if name == "s":
        metadata = metadata.without_colours()
    if axis == 0 and metadata.table:
        metadata = replace(metadata, table=Columns() if is_line else None)
    return metadata


def _needs_times(
    source: Description, axis: int, resampling: Resampling, even: tuple[float, float] | None
) -> bool:
    """Whether a sound's new samples need a column of times, since no rate describes them."""
    is_sound = source.metadata.encoding and axis == 0 and not source.coordinate(0)
    is_timed = resampling.unit and not resampling.is_foreign
    return bool(is_sound and is_timed and (not even or even[0]))


def _new_axis(
    old: Axis, resampling: Resampling, even: tuple[float, float] | None, spacing: Quantity | None
) -> Axis:
    own = old.coordinate
    if isinstance(own, Column):
        return old.with_coordinate(_new_column(own, resampling, spacing))
    if own is None or resampling.is_foreign:
        return old.with_coordinate(coordinates.Grid.of(spacing))
    if not even:
        return old.at(resampling.all_queries())
    grid = own.resampled(*even)
    if spacing and not own.assumed_step:  # it is free of the rounding of a product
        grid = replace(grid, step=math.copysign(spacing.value, grid.step))
    return old.with_coordinate(grid)


def _new_column(own: Column, resampling: Resampling, spacing: Quantity | None) -> Column | None:
    if own.values.dtype.kind not in "biufmM":
        return None
    values = _new_positions(own, resampling)
    step = None if own.unit or own.holds_times else spacing
    return replace(own, values=values, place=0, assumed_step=step)


def _new_positions(coordinate: Column, resampling: Resampling) -> Any:
    queries = resampling.all_queries()
    knots = resampling.knots
    if not resampling.is_foreign:
        return resampling.scale.restore(queries)
    # The rows were placed by another x, so the table's own coordinate is resampled with them.
    own, _, scale = exact_floats(coordinate, None)
    own = knots.ascending(own[None, :, None])[0, :, 0]
    x = to_host(knots.values)
    piece = replace(knots, values=x).pieces(queries)
    with np.errstate(all="ignore"):
        part = (queries - x[piece]) / (x[piece + 1] - x[piece])
        return scale.restore(own[piece] + part * (own[piece + 1] - own[piece]))
