"""Whether two arrays lie on the same grid, and the reordering that puts one on the other's."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.regions import Box, Selection, size_of, spliced
from voxwave.core.step import BoundStep, Tally
from voxwave.core.units import Quantity

# Formats store spacings with few digits.
_SPACING_TOLERANCE = 1e-4
# In steps, how far the positions of one sample may lie apart.
_POSITION_TOLERANCE = 0.01
#: For some axes of an array, the indices of its samples in their new order.
Order = dict[int, Sequence[int]]


def mismatch(ours: Axis, theirs: Axis, length: int) -> str | None:
    """Return how two axes of this length differ in where their samples lie, if they do."""
    first = ours.coordinate
    second = theirs.coordinate
    if first is None or second is None:
        return None
    steps = ours.spacing, theirs.spacing
    if length > 1 and steps[0] and steps[1] and not is_same_step(steps[0], steps[1]):
        return f"spacings, {steps[0]} and {steps[1]}"
    if first.assumed_step or second.assumed_step:
        return None
    grids = [one for one in (first, second) if isinstance(one, Grid)]
    if any(grid.reference is None for grid in grids):
        return None
    if len(grids) == 2 and grids[0].reference != grids[1].reference:
        return "systems of reference"
    own, other = _comparable(ours, theirs, length)
    if own is None or _are_same_positions(own, other):
        return None
    return "positions"


def order_like(ours: Description, theirs: Description, places: Sequence[int | None]) -> Order:
    """Return the flips that put an array on our grid. ``places`` has our axis for each of its."""
    order: Order = {}
    for axis, (place, length) in enumerate(zip(places, theirs.shape, strict=True)):
        if place is None or length != ours.shape[place] or length < 2:
            continue
        own = ours.dimensions[place]
        other = theirs.dimensions[axis]
        backwards = range(length)[::-1]
        if mismatch(own, other, length) and not mismatch(own, other.cut(backwards), length):
            order[axis] = backwards
    return order


def channels_like(ours: Description, theirs: Description) -> Order:
    """Return the order in which an array's channels bear our names, if that is not their own."""
    own = ours.metadata.channel_names
    other = theirs.metadata.channel_names
    axis = theirs.channel_axis
    is_named = len(own) > 1 and len(other) > 1
    if not is_named or own == other or axis is None or len(other) != theirs.shape[axis]:
        return {}
    if all(other.count(name) == 1 for name in own):
        return {axis: [other.index(name) for name in own]}
    if any(name in own and name not in own[n : n + 1] for n, name in enumerate(other)):
        raise ShapeError(
            f"the channels {', '.join(own)} cannot be paired with {', '.join(other)} by name; "
            "choose the same ones with --columns"
        )
    return {}


def reordered(description: Description, order: Order) -> Description:
    for axis, indices in order.items():
        own = description.dimensions[axis]
        changed = own.cut(indices) if isinstance(indices, range) else own.at(indices)
        metadata = description.metadata
        if axis == description.channel_axis:
            metadata = metadata.of_channels(indices)
        if axis == 0 and metadata.table:
            text = (replace(one, values=one.values[list(indices)]) for one in metadata.table.text)
            metadata = replace(metadata, table=replace(metadata.table, text=tuple(text)))
        description = replace(
            description,
            shape=spliced(description.shape, axis, (len(indices),)),
            dimensions=spliced(description.dimensions, axis, (changed,)),
            metadata=metadata,
        )
    return description


def taken(block: Block, order: Order) -> Block:
    xp = array_module(block)
    for axis, indices in order.items():
        block = block.take(xp.asarray(np.array(indices, np.intp)), axis)
    return block


class Reorder(BoundStep):
    """It goes in front of an operand whose samples or channels are in another order."""

    picture = None
    keeps_units = True

    def __init__(self, source: Description, order: Order) -> None:
        self._source = source
        self._order = order
        self.output = reordered(source, order)

    def needs(self, region: Box, which: int = 0) -> Selection:
        spans = list(region)
        for axis, indices in self._in(region).items():
            spans[axis] = range(min(indices, default=0), max(indices, default=-1) + 1)
        return tuple((span,) for span in spans)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return size_of(region) * self.output.dtype.itemsize

    def cost(self) -> float:
        return 1.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        order = {}
        for axis, indices in self._in(region).items():
            is_whole = blocks[0].shape[axis] == self._source.shape[axis]
            order[axis] = np.subtract(indices, 0 if is_whole else min(indices, default=0)).tolist()
        return taken(blocks[0], order)

    def _in(self, region: Box) -> Order:
        return {
            axis: indices[region[axis].start : region[axis].stop]
            for axis, indices in self._order.items()
        }


def is_same_step(first: Quantity, second: Quantity) -> bool:
    is_alike = first.measures == second.measures
    return is_alike and abs(second.to(first.unit) / first.value - 1) <= _SPACING_TOLERANCE


def _comparable(ours: Axis, theirs: Axis, length: int) -> tuple[Any, Any]:
    """Return the positions of both on one scale, or None if they are of different kinds."""
    if isinstance(ours.coordinate, Grid) and isinstance(theirs.coordinate, Grid):
        # A map without a unit still has positions.
        factor = _factor(theirs.coordinate.unit, ours.coordinate.unit)
        indices = np.arange(length)
        return ours.coordinate.at(indices), theirs.coordinate.at(indices) * factor
    first = ours.positions(length)
    second = theirs.positions(length)
    if first is None or second is None:
        return None, None
    if first.calendar != second.calendar:
        first = first.as_dates()
        second = second.as_dates()
    factor = _factor(second.unit, first.unit)
    return first.values, second.values if factor == 1 else second.values * factor


def _factor(unit: str, wanted: str) -> float:
    is_alike = unit and Quantity(1, unit).measures == Quantity(1, wanted).measures
    return Quantity(1, unit).to(wanted) if is_alike else 1.0


def _are_same_positions(own: Any, other: Any) -> bool:
    kinds = {own.dtype.kind, other.dtype.kind}
    if kinds in ({"M"}, {"m"}):
        origin = own[:1]
        own, other = ((one - origin) / np.timedelta64(1, "s") for one in (own, other))
    elif not kinds <= set("biuf"):
        return len(kinds) == 1 and bool(np.array_equal(own, other))
    elif np.array_equal(own, other):
        return True
    own = own.astype(np.longdouble)
    other = other.astype(np.longdouble)
    steps = np.abs(np.diff(own))
    steps = steps[np.isfinite(steps) & (steps > 0)]
    near = _POSITION_TOLERANCE * steps.min() if len(steps) else 1e-6 * np.abs(own)
    return bool(np.all((np.abs(own - other) <= near) | (np.isnan(own) & np.isnan(other))))
