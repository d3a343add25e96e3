"""The description of a resampled input: its shape, spacing, coordinate and placement."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from voxwave.core.axes import UNLABELLED
from voxwave.core.blocks import on_gpu, to_host
from voxwave.core.columns import Column, Columns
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

    def all_queries(self) -> Any:
        if isinstance(self.queries, Listed):
            return to_host(self.queries.values)
        require_memory(64 * self.queries.shape[0], "a table of so many rows")
        return self.queries.take(range(self.queries.shape[0]), np)

    def shown(self, position: Any) -> str:
        """A position as the user would write it."""
        if self.knots.values is None and self.unit:
            return str(Quantity(float(position) * self.unit.value, self.unit.unit))
        return spelled_position(self.scale.restore(np.array([position]))[0])


def describe_result(
    source: Description, axis: int, resampling: Resampling
) -> tuple[Description, dict[str, str]]:
    """And what is worth a warning, by topic."""
    shape, unit = resampling.queries.shape, resampling.unit
    notes: dict[str, str] = {}
    is_signal = (
        isinstance(resampling.queries, Grid)
        or _SHORTEST_SIGNAL <= math.prod(shape) <= _LONGEST_CHECKED
    )
    even = resampling.queries.even_step if is_signal or unit or source.metadata.placement else None
    # A bare array need not be a signal that could alias.
    if even and is_signal and not source.metadata.is_bare and not on_gpu(resampling.knots.values):
        notes |= _aliasing(resampling.knots, abs(even[1]))
    spacing = None
    if even and unit:
        exact = simplest(abs(even[1])) * simplest(unit.value)
        spacing = Quantity(float(exact), unit.unit)
    metadata = _metadata(source, axis, resampling, even)
    if axis == 0 and source.metadata.table:
        notes |= source.metadata.table.dropped_text("the rows are resampled")

    is_line = len(shape) == 1
    return Description(
        spliced(source.shape, axis, shape),
        source.dtype,
        source.axes if is_line else spliced(source.axes, axis, UNLABELLED * len(shape)),
        spliced(source.spacing, axis, (spacing,) * len(shape)),
        metadata,
    ), notes


def _aliasing(knots: Knots, step: float) -> dict[str, str]:
    first, last = knots.ends
    factor = step * (knots.count - 1) / float(last - first)
    if factor <= 1.01:
        return {}
    return {
        "aliasing": f"the new samples are {factor:.3g} times as far apart, and downsampling can "
        "alias; for evenly spaced data, --method sinc prevents that"
    }


def _metadata(
    source: Description, axis: int, resampling: Resampling, even: tuple[float, float] | None
) -> Metadata:
    metadata, name = source.metadata, source.names[axis]
    is_line = len(resampling.queries.shape) == 1
    if name == "c":
        metadata = metadata.without_channels()
    if name == "s":
        metadata = metadata.without_colours()
    if metadata.placement and name in "yx":
        is_grid = even and not resampling.is_foreign
        moved = metadata.placement.resampled(**{name: even}) if even and is_grid else None
        metadata = replace(metadata, placement=moved)
    step = source.spacing[axis] if even and not resampling.is_foreign else None
    if metadata.origin or (step and even and even[0]):
        metadata = metadata.moved(name, step and even and Quantity(even[0] * step.value, step.unit))
    if axis:
        return metadata
    coordinate = source.coordinate(0)
    if not is_line:
        return replace(metadata, table=None)
    if coordinate:
        values = _new_coordinate(coordinate, resampling)
        return replace(metadata, table=Columns(replace(coordinate, values=values, place=0)))
    if (
        metadata.encoding
        and resampling.unit
        and not resampling.is_foreign
        and (not even or even[0])
    ):
        rate = 1 / simplest(resampling.unit.to("s"))
        times = resampling.all_queries() / float(rate)
        return replace(metadata, table=Columns(Column("time", times, unit="s")))
    return replace(metadata, table=Columns()) if metadata.table else metadata


def _new_coordinate(coordinate: Column, resampling: Resampling) -> Any:
    queries, knots = resampling.all_queries(), resampling.knots
    if not resampling.is_foreign:
        return resampling.scale.restore(queries)
    # The rows were placed by another x, so the table's own coordinate is resampled with them.
    own, _, scale = exact_floats(coordinate, None)
    own, x = knots.ascending(own[None, :, None])[0, :, 0], to_host(knots.values)
    piece = replace(knots, values=x).pieces(queries)
    with np.errstate(all="ignore"):
        part = (queries - x[piece]) / (x[piece + 1] - x[piece])
        return scale.restore(own[piece] + part * (own[piece + 1] - own[piece]))
