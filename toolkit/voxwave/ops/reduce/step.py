"""The reduce step: its parameters, and the array or the table that they make of one input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np

from voxwave.core.axes import PerAxis, chosen_axes
from voxwave.core.blocks import to_host
from voxwave.core.calendar_lengths import MONTHS
from voxwave.core.chain import Node
from voxwave.core.choices import SKIP_POLICIES, THRESHOLDS
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, result_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import HeldArray, Input, Operand
from voxwave.core.limits import MOST_BINS
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import whole
from voxwave.core.step import BoundStep, Pairing
from voxwave.core.units import Quantity, whole_number
from voxwave.ops.reduce import result
from voxwave.ops.reduce.binning import Binned, Grouped, group_rows, parse_bin, samples_in
from voxwave.ops.reduce.objects import ByLabel
from voxwave.ops.reduce.rolling.bound import Rolling
from voxwave.ops.reduce.rolling.windows import parse_window
from voxwave.ops.shared.options import AxisKeys, Flag, Precision, StepWithOptions, one_of, per_axis
from voxwave.ops.shared.statistics.describing import without_axes
from voxwave.ops.shared.statistics.histogram import histogram_of
from voxwave.ops.shared.statistics.names import GEOMETRY, Statistic, parse_statistics
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes
from voxwave.ops.shared.statistics.steps import (
    cost_of,
    ignores_missing,
    require_samples,
    statistics_of,
)
from voxwave.ops.shared.statistics.thresholds import threshold_of

_HISTOGRAM_USAGE = f"--histogram takes a number of bins from 1 to {MOST_BINS}, and no --bin"


def _statistics(_: str, given: Any) -> tuple[Statistic, ...]:
    is_parsed = isinstance(given, tuple) and given and isinstance(given[0], Statistic)
    return given if is_parsed else parse_statistics(given)


def _bin_count(_: str, given: Any) -> int:
    count = whole_number(given, 1, MOST_BINS)
    if count is None:
        raise ParameterError(_HISTOGRAM_USAGE)
    return count


@dataclass(frozen=True, kw_only=True)
class Reduce(StepWithOptions):
    op: Annotated[tuple[Statistic, ...], _statistics] | None
    axes: AxisKeys | None
    bin: Annotated[PerAxis[Quantity], per_axis(lambda _, given: parse_bin(given))] | None
    histogram: Annotated[int, _bin_count] | None
    by: Operand | None
    of: Operand | None
    #: None leaves it to the input: ``ignore`` if that declares a nodata value.
    nan: Annotated[str, one_of(SKIP_POLICIES)] | None
    precision: Precision | None
    #: Whether its output asks for a table, even of one statistic.
    is_table: bool = False
    window: Annotated[PerAxis[Quantity], per_axis(lambda _, given: parse_window(given))] | None = (
        None
    )
    causal: Flag = False

    def check(self) -> None:
        if (self.op is None) == (self.histogram is None):
            raise ParameterError("give either --op or --histogram")
        if self.histogram and self.bin:
            raise ParameterError(_HISTOGRAM_USAGE)
        if self.window and (self.histogram or self.bin or self.operands):
            raise ParameterError("--window goes with neither --bin, --histogram, --by nor --of")
        if self.window and any(one.name.startswith("arg") for one in self.statistics):
            raise ParameterError("--window gives no argmin or argmax; peaks finds where those lie")
        if self.causal and not self.window:
            raise ParameterError("--causal needs --window")
        if self.by and self.of:
            raise ParameterError("give the labels with --by, or the values with --of; not both")
        if self.operands and (self.histogram or self.bin):
            raise ParameterError("--by and --of go with neither --bin nor --histogram")
        is_in_parts = self.operands or self.bin or self.window
        if is_in_parts and any(one.name in THRESHOLDS for one in self.statistics):
            raise ParameterError(
                "otsu, li and triangle are thresholds of whole axes, so they go with none of --by, "
                "--of, --bin and --window; choose the axes with --axes"
            )
        for one in self.statistics:
            if one.name in GEOMETRY and not self.operands:
                raise ParameterError(f"only objects have {one.name}; they need --by LABELS or --of")

    @property
    def statistics(self) -> tuple[Statistic, ...]:
        return self.op or ()

    @property
    def operands(self) -> list[Operand]:
        return [one for one in (self.by, self.of) if one]

    def pairing(self, operand: int) -> Pairing:
        return Pairing.ALL

    @property
    def gives_rows(self) -> bool:
        return self.is_table or bool(self.operands) or len(self.statistics) != 1

    @property
    def mixes_values(self) -> bool:  # type: ignore[override]
        is_summary = self.gives_rows and not (self.bin or self.window)
        return not is_summary and any(one.mixes_values for one in self.statistics)

    def written_as(self, is_table: bool | None) -> Self:
        if is_table is False and len(self.statistics) > 1 and not self.operands:
            raise ParameterError("an array takes one --op; for several, write a table such as .csv")
        if self.window:  # the result has its input's rows
            return self
        is_summary = is_table is None and self.axes is None and self.bin is None
        return replace(self, is_table=self.is_table or bool(is_table) or is_summary)

    def bind(self, source: Description, *others: Description) -> BoundStep:
        if other := self.by or self.of:
            by_label = ByLabel(other, self.statistics, self.axes, self.nan, self.of is not None)
            return by_label.bind(source, *others)
        widths = self._widths(source)
        axes = (
            tuple(widths) if self.bin or self.window else tuple(chosen_axes(self.axes, source.axes))
        )
        along = ReducedAxes(source, axes, ignores_missing(source, self.nan))
        statistics = self.statistics or (Statistic("histogram"),)
        types = [one.dtype(source.dtype, self.precision) for one in statistics]
        if not (self.bin or self.window):
            require_samples(along, statistics)
        if self.gives_rows:
            types = [result_type(np.result_type(*types), "float64")] * len(types)
        if self.window:
            pairs = zip(statistics, types, strict=True)
            rolled = [Rolling(along, widths, self.causal, *pair) for pair in pairs]
            return _BinnedTable(rolled) if self.gives_rows else rolled[0]
        if self.bin:
            parts = [_binned(along, widths, *pair) for pair in zip(statistics, types, strict=True)]
            return _BinnedTable(parts) if self.gives_rows else parts[0]
        like = without_axes(along, statistics[0], types[0])
        return (
            _Table(along, statistics, self.histogram, like)
            if self.gives_rows
            else _Array(along, statistics[0], like)
        )

    def _widths(self, source: Description) -> dict[int, Quantity]:
        if not (given := self.bin or self.window):
            return {}
        first = given.values[0]
        is_duration = given.is_for_all and (first.unit == MONTHS or first.measures == "time")
        if is_duration and self.axes is None and "T" in source.axes:
            return {source.axes.index("T"): first}
        if self.window:
            widths = source.assigned(given, self.axes)
            source.require_no_mixing(widths, self.axes is not None or not given.is_for_all)
            return widths
        return given.assign(source.axes, self.axes)


def _binned(
    along: ReducedAxes, widths: dict[int, Quantity], statistic: Statistic, dtype: DType
) -> Binned | Grouped:
    source = along.source
    for axis, width in widths.items():
        coordinate = source.coordinate(axis)
        is_dated = coordinate and (coordinate.calendar or coordinate.holds_times) and width.unit
        if not coordinate or not (is_dated or source.metadata.table):
            continue
        if len(widths) > 1:
            raise ShapeError(
                "the rows of a table, and dates, are binned on their own; chain two reduce steps"
            )
        groups, starts = group_rows(coordinate, width)
        if statistic.selects and (source.metadata.table or not np.bincount(groups).all()):
            dtype = result_type(dtype)  # an empty bin is NaN
        output = result.in_groups(source, axis, starts, statistic, dtype)
        return Grouped(along, statistic, groups, output)
    sizes = tuple(
        samples_in(widths[a], source, a) if a in widths else 1 for a in range(len(source.shape))
    )
    return Binned(along, statistic, sizes, result.in_bins(source, sizes, statistic, dtype))


@dataclass(eq=False)
class _Array(Composite):
    along: ReducedAxes
    statistic: Statistic
    output: Description

    @property
    def keeps_units(self) -> bool:
        return self.statistic.keeps_units

    @property
    def keeps_value_unit(self) -> bool:
        return self.statistic.keeps_value_unit

    def cost(self) -> float:
        return self.along.length * cost_of(self.statistic)

    def prepare(self, passes: Passes) -> Node:
        if (name := self.statistic.name) in THRESHOLDS:
            return threshold_of(passes, passes.inputs[0], self.along, name, self.output)
        return statistics_of(passes, passes.inputs[0], self.along, (self.statistic,), self.output)


class _Table(Composite):
    picture = "statistics"

    def __init__(
        self,
        along: ReducedAxes,
        statistics: tuple[Statistic, ...],
        bins: int | None,
        like: Description,
    ):
        self._along = along
        self._statistics = statistics
        self.bins = bins
        self._dtype = like.dtype
        self.names = ("low", "high", "count") if bins else tuple(one.name for one in statistics)
        is_table = along.source.metadata.table is not None
        output, self._places = result.table_of_places(like, is_table, self.names, bins or 1)
        self.output = replace(output, dtype=like.dtype)

    def cost(self) -> float:
        return (
            self._along.source.size * sum(map(cost_of, self._statistics)) / max(self.output.size, 1)
        )

    def prepare(self, passes: Passes) -> Input:
        along = self._along
        source = passes.inputs[0]
        columns = {}
        if not self.output.size:
            return HeldArray(np.empty(self.output.shape, self._dtype), self.output)
        thresholds = [name for name in self.names if name in THRESHOLDS]
        if self.bins or thresholds or len({one.quantile is None for one in self._statistics}) > 1:
            source = passes.reread(source)
        if self.bins:
            step = histogram_of(passes, source, along, self.bins)
            edges = step.edges(whole(along.places))
            columns = {
                "low": edges[:, :-1],
                "high": edges[:, 1:],
                "count": to_host(passes.reduce(step, source)),
            }
        else:
            for name in thresholds:
                found = threshold_of(passes, source, along, name, along.described(self._dtype))
                columns[name] = to_host(passes.held(found))
            others = [one for one in self._statistics if one.name not in THRESHOLDS]
            moments = tuple(one for one in others if one.quantile is None)
            quantiles = tuple(one for one in self._statistics if one.quantile is not None)
            for alike in filter(None, (moments, quantiles)):
                output = along.described(self._dtype, len(alike))
                values = to_host(passes.held(statistics_of(passes, source, along, alike, output)))
                names = [one.name for one in alike]
                columns |= zip(names, values.reshape(-1, len(alike)).T, strict=True)
        rows = np.stack([*self._places, *(columns[name].ravel() for name in self.names)], axis=1)
        return HeldArray(rows.astype(self._dtype), self.output)


class _BinnedTable(Composite):
    def __init__(self, parts: Sequence[Binned | Grouped | Rolling]) -> None:
        self._parts = parts
        like = parts[0].output
        statistics = [part.statistic for part in parts]
        self._places: list[Any] = []
        if like.axes in ("T", "TC"):
            output = result.table_of_series(like, statistics)
        else:
            output, self._places = result.table_of_places(
                like, False, [one.name for one in statistics]
            )
        self.output = replace(output, dtype=like.dtype)
        self.on_host = any(part.on_host for part in parts)

    def cost(self) -> float:
        return sum(part.cost() for part in self._parts)

    def prepare(self, passes: Passes) -> Input:
        (source,) = passes.inputs
        if len(self._parts) > 1:
            source = passes.reread(source)
        values = [to_host(passes.reduce(part, source)).ravel() for part in self._parts]
        rows = np.stack([*self._places, *values], axis=1).astype(self.output.dtype)
        return HeldArray(rows.reshape(self.output.shape), self.output)
