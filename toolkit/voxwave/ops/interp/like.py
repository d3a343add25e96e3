"""``--like``: resampling onto another array's grid, so that the two can be operands."""

from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.broadcasting import places_in
from voxwave.core.chain import Copy
from voxwave.core.columns import Column
from voxwave.core.coordinates import Axis, Coordinate, Grid
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.pairing import mismatch
from voxwave.core.passes import InTurn
from voxwave.core.step import BoundStep, Step
from voxwave.ops.interp.one_axis import OneAxis
from voxwave.ops.interp.places import within_a_turn
from voxwave.ops.interp.seam import CloseSeam, is_global


@dataclass(frozen=True)
class Like(Step):
    each: OneAxis
    model: Description

    def bind(self, source: Description, *others: Description) -> BoundStep:
        pairs = zip(
            places_in(source, self.model), self.model.dimensions, self.model.shape, strict=True
        )
        shared = [pair for pair in pairs if pair[0] is not None and pair[1].letter not in "CS"]
        if not shared:
            raise ShapeError(
                f"the input has axes {source.axes} and --like has {self.model.axes}, so they share "
                "none to resample; --layout relabels the input's"
            )
        steps: list[Step] = []
        for axis, theirs, count in shared:
            if axis is not None and _differs(source, axis, theirs, count):
                closed = source
                if is_global(source, axis):
                    steps.append(CloseSeam(axis))
                    closed = steps[-1].bind(source).output
                steps.append(self._onto(closed, axis, theirs, count))
        return InTurn(steps, source) if steps else Copy(source)

    def _onto(self, source: Description, axis: int, theirs: Axis, count: int) -> OneAxis:
        ours = source.dimensions[axis]
        length = source.shape[axis]
        name = source.names[axis]
        own = ours.coordinate
        other = theirs.coordinate
        step = replace(self.each, axis=axis)
        if own is None or other is None:
            raise _unknown(name, count)
        if _is_relative(own) or _is_relative(other):
            return _by_step(step, ours, length, theirs, count, name)
        if isinstance(own, Grid) and isinstance(other, Grid) and own.reference != other.reference:
            raise ShapeError(
                "the input and --like give their positions in different systems of reference, "
                "which voxwave does not convert; reproject one first, as with gdalwarp"
            )
        x = _positions(own, length)
        at = _positions(other, count)
        at = at if x.unit or x.holds_times else replace(at, unit="")
        at = replace(at, values=within_a_turn(at.values, source, axis))
        return replace(step, x=x, at=at, onto=_named_like(own, other))


def _differs(source: Description, axis: int, theirs: Axis, count: int) -> bool:
    ours = source.dimensions[axis]
    length = source.shape[axis]
    if length == count:
        return length > 1 and mismatch(ours, theirs, length) is not None
    # One sample is repeated for all, unless it lies at a position that the input knows too.
    is_placed = all(one.coordinate and not _is_relative(one.coordinate) for one in (ours, theirs))
    return length > 1 and (count > 1 or (is_placed and not _is_unrelated(ours, theirs)))


def _is_unrelated(ours: Axis, theirs: Axis) -> bool:
    """Return whether only one has a unit that we know and the other names its own, as hPa and m."""
    both = [one.coordinate for one in (ours, theirs) if isinstance(one.coordinate, Column)]
    is_foreign = [
        "units" in dict(one.attributes) and not (one.unit or one.holds_times or one.calendar)
        for one in both
    ]
    return any(is_foreign) and any(one.unit for one in both)


def _by_step(
    step: OneAxis, ours: Axis, length: int, theirs: Axis, count: int, name: str
) -> OneAxis:
    """Return the step for axes that say nothing of each other, and so share their first sample."""
    old = ours.spacing
    new = theirs.spacing
    if not old or not new or old.measures != new.measures:
        raise _unknown(name, count)
    ratio = new.to(old.unit) / old.value
    if ratio * (count - 1) <= length - 1:
        return replace(step, step=new, num=count)
    return replace(
        step,
        x=Column("", np.arange(length)),
        at=Column("", ratio * np.arange(count)),
        onto=ours.resampled(0, ratio, count).coordinate,
    )


def _is_relative(coordinate: Coordinate) -> bool:
    is_unplaced = isinstance(coordinate, Grid) and coordinate.reference is None
    return is_unplaced or coordinate.assumed_step is not None


def _positions(coordinate: Coordinate, count: int) -> Column:
    if isinstance(coordinate, Column):
        return coordinate
    return Column("", coordinate.at(np.arange(count)), unit=coordinate.unit)


def _named_like(own: Coordinate, other: Coordinate) -> Coordinate:
    """Return the other's positions to the bit, since xarray pairs only equal ones."""
    if isinstance(other, Grid):
        return other
    if isinstance(own, Grid):
        return replace(other, place=0)
    is_alike = (own.unit, own.calendar) == (other.unit, other.calendar)
    if is_alike and own.holds_times == other.holds_times:
        return replace(own, values=other.values, place=0, assumed_step=None)
    return replace(other, place=0)


def _unknown(name: str, count: int) -> ShapeError:
    return ShapeError(
        f"the input and --like have no positions or spacings of one kind along {name}; give the "
        f"input's with --spacing, or stretch it from end to end with --num {name}={count}"
    )
