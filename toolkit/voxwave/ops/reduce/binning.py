"""``--bin``: a statistic of each group of neighbouring samples, or of a table's rows."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.calendar_lengths import MONTHS, parse_months
from voxwave.core.calendars import Calendar
from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.limits import require_memory
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    joined_shape,
    selection_of,
    shape_of,
    size_of,
    spliced,
)
from voxwave.core.step import Tally
from voxwave.core.units import Quantity, parse_interval, simplest
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes, compute
from voxwave.ops.shared.statistics.steps import Statistical, cost_of

_SECONDS_A_DAY = 86400


def parse_bin(given: Any) -> Quantity:
    width = parse_months(given) or parse_interval(given)
    if not 0 < width.value < math.inf:
        raise ParameterError(f"a bin must be positive and finite, not {width}")
    return width


def samples_in(width: Quantity, source: Description, axis: int) -> int:
    if width.unit == MONTHS or not (width.unit or width.value % 1 == 0):
        raise ParameterError(
            f"a bin on axis {source.names[axis]} is a whole number or a length, not {width}"
        )
    return max(
        min(round(min(width.value / source.step_in(width, axis), 2**62)), source.shape[axis]), 1
    )


class _InBins(Statistical):
    statistic: Statistic

    @property
    def keeps_units(self) -> bool:
        return self.statistic.keeps_units

    @property
    def keeps_value_unit(self) -> bool:
        return self.statistic.keeps_value_unit


@dataclass(eq=False)
class Binned(_InBins):
    """The last bin on an axis takes what is left."""

    along: ReducedAxes
    statistic: Statistic
    #: For every axis.
    sizes: Shape
    output: Description

    def needs(self, region: Box, which: int = 0) -> Selection:
        spans = zip(region, self.sizes, self.along.source.shape, strict=True)
        return selection_of(
            tuple(range(min(s.start * n, full), min(s.stop * n, full)) for s, n, full in spans)
        )

    def share_of_input(self, share: Box) -> Box:
        return tuple(span for (span,) in self.needs(share))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 3 * size_of(
            self.share_of_input(region)
        ) * self.along.source.dtype.itemsize + 64 * size_of(region)

    def cost(self) -> float:
        return math.prod(self.sizes) * (1 + cost_of(self.statistic))

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        xp = array_module(blocks[0])
        out = xp.empty(shape_of(region), self.output.dtype) if out is None else out
        # On each axis: the first bin of a run of equal ones, their number and their size.
        runs = [
            [
                run
                for run in ((0, length // n, n), (length // n, 1, length % n))
                if run[1] and run[2]
            ]
            for length, n in zip(block.shape, self.sizes, strict=True)
        ]
        for part in itertools.product(*runs):
            starts = [first * n for (first, _, _), n in zip(part, self.sizes, strict=True)]
            samples = block[
                tuple(
                    slice(at, at + count * n)
                    for at, (_, count, n) in zip(starts, part, strict=True)
                )
            ]
            split = [
                (length, is_bin)
                for _, count, n in part
                for length, is_bin in ((count, False), (n, True))
                if length > 1
            ]
            # With the samples of a bin first, neighbouring results lie side by side.
            order = sorted(range(len(split)), key=lambda axis: not split[axis][1])
            moved = xp.ascontiguousarray(
                samples.reshape([length for length, _ in split]).transpose(order)
            )
            result = xp.empty([count for _, count, _ in part], out.dtype)
            compute(
                moved.reshape(-1, result.size), (0,), (self.statistic,), self.along.ignores, result
            )
            out[tuple(slice(first, first + count) for first, count, _ in part)] = result
        return out


@dataclass(eq=False)
class Grouped(_InBins):
    """The rows of a table or the dates of an array, by their coordinate. That axis is not cut."""

    along: ReducedAxes
    statistic: Statistic
    #: For each row.
    groups: Any
    output: Description
    on_host = True

    @property
    def _axis(self) -> int:
        return self.along.axes[0]

    def can_cut(self, axis: int) -> bool:
        return axis != self._axis

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(spliced(region, self._axis, (range(len(self.groups)),)))

    def share_of_input(self, share: Box) -> Box:
        rows = range(len(self.groups) if 0 in share[self._axis] else 0)
        return tuple(spliced(share, self._axis, (rows,)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 32 * math.prod(joined_shape(self.needs(region)))

    def cost(self) -> float:
        return 10.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        name = self.statistic.name
        counts = np.bincount(self.groups, minlength=len(region[self._axis]))
        empty = {"count": 0, "sum": 0, "argmin": -1, "argmax": -1}.get(name, np.nan)
        whole = np.empty(shape_of(region), self.output.dtype)
        block, result = (np.moveaxis(one, self._axis, 0) for one in (blocks[0], whole))
        order = np.argsort(self.groups, kind="stable")
        if not counts.all():
            result[counts == 0] = empty
        starts = np.cumsum(counts) - counts
        for size in np.unique(counts[counts > 0]).tolist():
            alike = np.flatnonzero(counts == size)
            values = np.empty((len(alike), *result.shape[1:]), result.dtype)
            compute(
                np.ascontiguousarray(block[order[starts[alike, None] + np.arange(size)]]),
                (1,),
                (self.statistic,),
                self.along.ignores,
                values,
            )
            result[alike] = values
        return whole


def group_rows(coordinate: Column, width: Quantity) -> tuple[Any, Column]:
    """Each row's group, and where the groups start. Those without a row are there too."""
    values = coordinate.values
    if not (np.isfinite(values)).all():
        raise ShapeError(
            f"the coordinate {coordinate.label} has gaps, so its rows cannot be binned"
        )
    if not len(values):
        return np.zeros(0, np.int64), coordinate
    if coordinate.calendar and width.unit:
        numbers, starts_of = _by_calendar(values, coordinate.calendar, width)
    else:
        numbers, starts_of = (_by_time if coordinate.holds_times else _by_number)(coordinate, width)
    first = numbers.min()
    count = numbers.max().item() - first.item() + 1
    require_memory(int(min(64 * count, 2.0**62)), f"a table of {count:.0f} bins")
    return (numbers - first).astype(np.int64), replace(
        coordinate, values=starts_of(np.arange(int(count)) + first), place=0
    )


def _by_number(coordinate: Column, width: Quantity) -> tuple[Any, Any]:
    if width.unit == MONTHS or (
        width.unit and width.measures != Quantity(1, coordinate.unit or "s").measures
    ):
        raise ParameterError(f"the coordinate {coordinate.label} cannot be binned by {width}")
    step = simplest(width.to(coordinate.unit_for(width.unit)) if width.unit else width.value)
    if coordinate.values.dtype.kind in "iu" and step.denominator == 1 and step < 2**62:
        return coordinate.values // int(step), lambda numbers: numbers * int(step)
    position = coordinate.values.astype(np.float64) * step.denominator / step.numerator
    # A row that lies on an edge, but for rounding, starts its bin.
    numbers = np.floor(position + 4 * np.finfo(np.float64).eps * abs(position))
    return numbers, lambda numbers: numbers * step.numerator / step.denominator


def _months_in(width: Quantity) -> int:
    """Return 0 for a width that is no whole number of months or years."""
    if width.unit == MONTHS or (width.unit == "yr" and width.value % 1 == 0):
        return int(width.value) * (1 if width.unit == MONTHS else 12)
    return 0


def _by_calendar(values: Any, calendar: Calendar, width: Quantity) -> tuple[Any, Any]:
    """As ``_by_time``, for numbers since an epoch."""
    if months := _months_in(width):

        def first_days(numbers: Any) -> Any:
            pairs = (divmod(int(number) * months, 12) for number in numbers)
            return calendar.numbers([f"{year}-{month + 1}" for year, month in pairs])

        return calendar.months(values) // months, first_days
    if width.measures != "time":
        raise ParameterError(f"the coordinate holds dates, so it cannot be binned by {width}")
    day = float(np.diff(calendar.numbers(["2001-01-01", "2001-01-02"]))[0])
    step = simplest(width.to("s")) * simplest(day) / _SECONDS_A_DAY
    first = str(calendar.dates(values.min(keepdims=True))[0])
    midnight = calendar.numbers([first.partition("T")[0]])[0]
    # A time that lies on an edge, but for rounding, starts its bin.
    slack = np.spacing(abs(values)) / 2 if values.dtype.kind == "f" else 0
    position = (values.astype(np.float64) - midnight + slack) / float(step)
    return np.floor(position + 1e-9), lambda n: midnight + n * step.numerator / step.denominator


def _by_time(coordinate: Column, width: Quantity) -> tuple[Any, Any]:
    """From the first midnight, or by the calendar; in the table's own time zone."""
    local = coordinate.local
    is_dates = local.dtype.kind == "M"
    if is_dates and (months := _months_in(width)):
        before = 1970 * 12
        numbers = (local.astype("M8[M]").astype(np.int64) + before) // months
        return (
            numbers,
            lambda numbers: coordinate.from_local(
                (numbers * months - before).astype("M8[M]").astype("M8[s]")
            ),
        )
    if width.unit == MONTHS or width.measures != "time":
        raise ParameterError(
            f"the coordinate holds dates or times, so a bin needs a unit of time, as in "
            f"{width.value:g}d"
        )
    seconds = width.to("s")
    if not 1e-9 <= seconds < 9e9:
        raise ParameterError(f"a bin of dates is from 1ns to 285yr, not {width}")
    step = (
        np.timedelta64(round(seconds), "s")
        if seconds.is_integer()
        else np.timedelta64(round(seconds * 1e9), "ns")
    )
    origin = local.min().astype("M8[D]") if is_dates else np.timedelta64(0, "s")
    if not is_dates or seconds % _SECONDS_A_DAY == 0:
        return (local - origin) // step, lambda n: coordinate.from_local(origin + n * step)
    _require_times_of_day(coordinate, width)
    # Parts of days are elapsed time, so that a repeated hour is two bins and a skipped one none.
    start = coordinate.from_local(origin.astype("M8[s]"))
    return (coordinate.values - start) // step, lambda numbers: start + numbers * step


def _require_times_of_day(coordinate: Column, width: Quantity) -> None:
    if coordinate.unread_clock:
        raise ShapeError(
            f"the coordinate {coordinate.label} holds only days, so it cannot be binned by "
            f"{width}; if column {coordinate.unread_clock} gives the time of day, name it hhmm, "
            "hour or 'minute of day', or else give --bin in whole days"
        )
