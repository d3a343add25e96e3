"""``--lags``: a correlation at every shift at which the kernel meets the input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.calendar_lengths import days_apart
from voxwave.core.columns import Column, Columns
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.pairing import is_same_step
from voxwave.core.regions import Box, Selection, index_of, selection_of, shape_of, spliced
from voxwave.core.step import BoundStep, Step, Tally
from voxwave.core.units import Quantity, simplest


def head_start(ours: Axis, theirs: Axis) -> float:
    """Return by how many samples the kernel starts before the input, if both list their times."""
    own, other = ours.coordinate, theirs.coordinate
    if not (isinstance(own, Column) and isinstance(other, Column)):
        return 0.0
    if own.assumed_step or other.assumed_step or not own.spacing or not other.spacing:
        return 0.0
    step = own.spacing
    own, other = own.as_dates(), other.as_dates()
    clocks = {
        (one.values.dtype.kind in "iuf" or one.values.dtype.kind, one.utc_offset is None)
        for one in (own, other)
    }
    is_comparable = len(clocks) == 1 and own.values.dtype.kind in "iufmM"
    if not is_comparable or not is_same_step(step, other.spacing or step):
        raise ShapeError(
            "the kernel's coordinate is on another clock than the input's; count the lag between "
            f"their first samples with --spacing {step}"
        )
    if not own.holds_times:
        factor = Quantity(1, other.unit or "s").to(step.unit)
        first, second = (one.values.min().astype(np.longdouble) for one in (own, other))
        return float(first - second * factor) / step.value
    apart = own.values.min() - other.values.min()
    if own.values.dtype.kind == "m":
        apart -= days_apart(own.values, other.values, "the input and the kernel")
    return float(apart / np.timedelta64(1, "s")) / step.to("s")


class Extend(Step):
    """Add the zeros that a kernel's centre passes over, and make the lags the coordinate."""

    def __init__(self, axis: int, taps: int, head_start: float) -> None:
        self._axis = axis
        self._taps = taps
        self._head_start = head_start

    def bind(self, source: Description, *others: Description) -> BoundStep:
        axis = self._axis
        lags: Any = np.arange(1 - self._taps, source.shape[axis])
        if self._head_start:
            # Rounded times must not move the lags off whole samples.
            nearest = round(self._head_start)
            is_whole = abs(self._head_start - nearest) < 1e-3
            lags = lags + (nearest if is_whole else self._head_start)
        lags = lags[:: source.dimensions[axis].direction]
        column = Column("lag", lags)
        if spacing := source.spacing[axis]:
            unit = "s" if spacing.measures == "time" else spacing.unit
            step = simplest(spacing.to(unit))
            values = lags * float(step.numerator) / float(step.denominator)
            column = Column(f"lag ({unit})", values, unit=unit)
        output = replace(source, shape=spliced(source.shape, axis, (len(lags),)))
        output = output.with_coordinate(axis, column).with_metadata(encoding=None)
        if axis == 0 and (
            source.metadata.table or source.axes in ("T", "TC") or len(source.shape) == 1
        ):
            output = output.with_metadata(table=Columns())
        return _Extended(output, axis, (self._taps - 1) // 2, source.shape[axis])


class _Extended(BoundStep):
    picture = None

    def __init__(self, output: Description, axis: int, before: int, length: int) -> None:
        self.output = output
        self._axis = axis
        self._before = before
        self._length = length

    def needs(self, region: Box, which: int = 0) -> Selection:
        # Beyond the ends, one sample is read for nothing, since no block may be empty.
        span = self.share_of_input(region)[self._axis]
        return selection_of(spliced(region, self._axis, (span or range(1),)))

    def share_of_input(self, share: Box) -> Box:
        span = share[self._axis]
        ends = (min(max(end - self._before, 0), self._length) for end in (span.start, span.stop))
        return tuple(spliced(share, self._axis, (range(*ends),)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0

    def cost(self) -> float:
        return 1.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        result = array_module(blocks[0]).zeros(shape_of(region), self.output.dtype)
        if span := self.share_of_input(region)[self._axis]:
            moved = range(span.start + self._before, span.stop + self._before)
            result[index_of(spliced(region, self._axis, (moved,)), region)] = blocks[0]
        return result
