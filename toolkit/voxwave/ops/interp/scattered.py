"""``--points``: an array's values at scattered points.

Each block takes the points that lie in it, so the input is read once, however large it is.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.chain import Node
from voxwave.core.columns import Column, Columns
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold, holds, require_numbers, result_type
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.measurements import Places
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.passes import Composite, InTurn, Passes
from voxwave.core.regions import Box, Selection, index_of, selection_of, shape_of, size_of
from voxwave.core.step import BoundStep, Counts, Findings, Reduction, Step, Tally
from voxwave.ops.interp.places import Points
from voxwave.ops.interp.rule import Rule
from voxwave.ops.interp.seam import CloseSeam, is_global
from voxwave.ops.shared.warping import cpu, gpu
from voxwave.ops.shared.warping.copying import copy_view
from voxwave.ops.shared.warping.resampling import spline_coefficients
from voxwave.ops.shared.warping.sides import Side

_ORDERS = {"linear": 1, "spline": 3}
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "nearest": lambda indices: np.ceil(indices - 0.5),
    "nearest-up": lambda indices: np.floor(indices + 0.5),
    "previous": np.floor,
    "next": np.ceil,
}


class _Piece(NamedTuple):
    #: A box of the axes that no column names, the numbers of some points, and their values there.
    images: Box
    points: Any
    values: Any


@dataclass(frozen=True)
class AtPoints(Step):
    points: Points
    rule: Rule
    chooses_method: bool
    precision: str | None
    #: Whether the result has the points' own columns too. If not, it is an array of the values.
    is_table: bool = True

    def __post_init__(self) -> None:
        if self.rule.method not in (*_ORDERS, *_ROUNDINGS):
            raise ParameterError(f"--points takes --method {', '.join((*_ORDERS, *_ROUNDINGS))}")
        if self.rule.beyond == "extrapolate":
            raise ParameterError("--points takes --extrapolation nan, clamp, error or a number")

    def bind(self, source: Description, *others: Description) -> BoundStep:
        require_numbers(source.dtype)
        if not source.size:
            raise ShapeError("the input has no samples")
        for axis in range(len(source.shape)):
            if is_global(source, axis) and axis in self.points.named_for(source).indices_in(source):
                return InTurn([CloseSeam(axis), self], source)
        step = self._for_kind(source)
        sampled = _Sampled(step, source)
        return _OfSpline(sampled, source) if step.rule.method == "spline" else sampled

    def _for_kind(self, source: Description) -> Self:
        rule = self.rule
        kind = source.metadata.kind
        if kind in (Kind.LABELS, Kind.MASK) and (self.chooses_method or rule.selects):
            method = "nearest" if self.chooses_method else rule.method
            rule = Rule(method, rule.beyond, 0 if math.isnan(rule.fill.real) else rule.fill)
        elif kind is Kind.LABELS:
            raise DTypeError(
                "the input holds labels, whose numbers only name objects and cannot be mixed; "
                "give --method nearest, or leave it out"
            )
        is_table = self.is_table and not source.metadata.is_bare
        if source.dtype.kind == "c" and is_table:
            raise DTypeError("a table of points holds real values; write an array such as .npy")
        return replace(self, rule=rule, is_table=is_table)


class _Sampled(Reduction[list[_Piece]]):
    picture = "points"
    #: The first series of a table that holds values, and not the points' own columns.
    first_value = 0

    def __init__(self, step: AtPoints, source: Description) -> None:
        rule = step.rule
        self._rule = rule
        self._source = source
        self._points = step.points.named_for(source)
        self._is_table = step.is_table
        self._order = _ORDERS.get(rule.method, 0)
        indices = self._points.indices_in(source)
        self.axes = list(indices)
        self._others = [axis for axis in range(len(source.shape)) if axis not in indices]
        self._channel = source.channel_axis if source.channel_axis in self._others else None
        self._place(np.column_stack(list(indices.values())))
        self._fill = rule.fill if source.dtype.kind == "c" else rule.fill.real
        is_copied = rule.selects and (self._is_known.all() or holds(source.dtype, rule.fill.real))
        self.dtype = source.dtype if is_copied else result_type(source.dtype, step.precision)
        self.on_host = not gpu_can_hold(source.dtype) or source.dtype.kind == "c"
        if step.is_table:
            self.output, _ = self._table(None)
            channels = source.shape[self._channel] if self._channel is not None else 1
            self.first_value = self.output.shape[1] - channels
        else:
            self.output = self._array()

    def _place(self, indices: Any) -> None:
        ends = np.array([self._source.shape[axis] - 1 for axis in self.axes])
        if self._rule.beyond == "clamp":
            indices = indices.clip(0, ends)
        is_outside = ((indices < 0) | (indices > ends)).any(1)
        if self._rule.beyond == "error" and is_outside.any():
            raise ParameterError(
                f"{self._outside(is_outside)}; --extrapolation says what such points get"
            )
        self._is_outside = is_outside
        self._is_known = ~is_outside & ~np.isnan(indices).any(1)
        #: A row for each point, with its index on each of ``axes``.
        self.indices = indices if self._order else _ROUNDINGS[self._rule.method](indices)

    def _outside(self, is_outside: Any) -> str:
        return (
            f"{is_outside.sum()} of {len(is_outside)} points lie outside the input, the first in "
            f"row {is_outside.argmax() + 1}"
        )

    @property
    def keeps_value_unit(self) -> bool:
        return not self._is_table

    @property
    def domain(self) -> tuple[int, ...]:
        return self._source.shape

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._with_halo(region))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        is_last = self.axes[0] == len(self._others)
        return 0 if is_last else size_of(self._with_halo(region)) * self.dtype.itemsize

    def cost(self) -> float:
        values = len(self.indices) * math.prod(self.domain[axis] for axis in self._others)
        taps: int = (self._order + 1) ** len(self.axes)
        return 0.1 + 15.0 * taps * values / self._source.size

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> list[_Piece]:
        points = np.flatnonzero(self._is_known)
        for own, axis in enumerate(self.axes):
            along = self.indices[points, own]
            points = points[(along >= region[axis].start) & (along < region[axis].stop)]
        if not len(points):
            return []
        held = self._with_halo(region)
        sides = [Side(self.domain[a], held[a].start, len(held[a])) for a in self.axes]
        images = tuple(region[axis] for axis in self._others)
        values = self._values(blocks[0].transpose(*self._others, *self.axes), sides, points)
        return [_Piece(images, points, values.reshape(*shape_of(images), -1))]

    def _values(self, view: Block, sides: list[Side], points: Any) -> Any:
        xp = array_module(view)
        block = view
        if not view.flags.c_contiguous:
            block = xp.empty(view.shape, view.dtype)
            copy_view(block, view)
        indices = self.indices[points]
        dtype = self.dtype if self._order else block.dtype
        if not on_gpu(block):
            return cpu.at_points(block, sides, indices, self._order, dtype)
        count = math.prod(block.shape[: len(self._others)])
        values = xp.empty((count, len(points)), dtype)
        launch = gpu.points_launch(count, sides, len(points), self._order, block.dtype, dtype)
        launch(block.data.device_id, block, values, xp.asarray(indices))
        return to_host(values)

    def merge(self, first: list[_Piece], second: list[_Piece]) -> list[_Piece]:
        first += second
        return first

    def finish(self, total: list[_Piece] | None, part: Box, findings: Findings) -> Any:
        shape = [self.domain[axis] for axis in self._others]
        values = np.zeros((*shape, len(self.indices)), self.dtype)
        if not self._is_known.all():
            values[..., ~self._is_known] = math.nan if self.dtype.kind in "fc" else self._fill
            values[..., self._is_outside] = self._fill
        for piece in total or ():
            values[index_of(piece.images)][..., piece.points] = piece.values
        if self._is_table:
            return self._table(values)[1]
        return np.ascontiguousarray(np.moveaxis(values, -1, self.axes[0]))

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not self._is_outside.any() or not math.isnan(self._rule.fill.real):
            return {}
        return {
            "outside": f"{self._outside(self._is_outside)}, and are NaN; a column such as x counts "
            "samples and x_um is a distance, and --extrapolation gives another value"
        }

    def _with_halo(self, region: Box) -> Box:
        reach = (self._order + 1) // 2
        return tuple(
            range(max(span.start - reach, 0), min(span.stop + reach, length))
            if axis in self.axes
            else span
            for axis, (span, length) in enumerate(zip(region, self.domain, strict=True))
        )

    def _array(self) -> Description:
        """The points take the place of the first axis that they name."""
        source = self._source
        shape = [source.shape[axis] for axis in self._others]
        dimensions = [source.dimensions[axis] for axis in self._others]
        shape.insert(self.axes[0], len(self.indices))
        dimensions.insert(self.axes[0], Axis())
        metadata = replace(source.metadata, table=None, spectrum=None, extras=None)
        if source.channel_axis in self.axes:
            metadata = metadata.without_channels().without_colours()
        return Description(tuple(shape), self.dtype, tuple(dimensions), metadata)

    def _table(self, values: Any) -> tuple[Description, Any]:
        """Channels become columns. For any other axis that is left, the points are repeated."""
        source = self._source
        channel = self._channel
        repeated = [axis for axis in self._others if axis != channel]
        lengths = [*(source.shape[axis] for axis in repeated), len(self.indices)]
        *places, points = np.indices(lengths).reshape(len(lengths), -1)
        columns = [replace(one, values=one.values[points]) for one in self._points.columns]
        for axis, index in zip(repeated, places, strict=True):
            if source.shape[axis] > 1:
                columns += _position_columns(source, axis, index)
        names = _value_names(source, channel, {one.name for one in columns})
        if values is None:
            series = np.broadcast_to(0.0, (len(names), len(points)))
        else:
            own = values if channel is None else np.moveaxis(values, self._others.index(channel), 0)
            series = own.reshape(len(names), -1)
        columns += [Column(name, one) for name, one in zip(names, series, strict=True)]
        return _as_table([replace(one, place=place) for place, one in enumerate(columns)])


def _position_columns(source: Description, axis: int, index: Any) -> list[Column]:
    places = Places(source)
    columns = [Column(*pair) for pair in places.columns({axis: index}).items()]
    listed = places.measurements([axis]).listed
    return columns + [replace(one, values=one.values[index]) for _, one in listed]


def _value_names(source: Description, channel: int | None, taken: set[str]) -> list[str]:
    names = [source.metadata.name or "value"]
    if channel is not None:
        known: Mapping[int, str] = dict(enumerate(source.metadata.channel_names))
        names = [known.get(n) or f"value_{n}" for n in range(source.shape[channel])]
    while taken & set(names):
        names = [f"{name}_at_point" for name in names]
    return names


def _as_table(columns: list[Column]) -> tuple[Description, Any]:
    series = [one for one in columns if one.values.dtype.kind in "biuf"]
    text = tuple(one for one in columns if one not in series)
    rows = np.column_stack([one.values.astype(float) for one in series])
    metadata = Metadata(channel_names=tuple(one.name for one in series), table=Columns(text=text))
    return Description.labelled(rows.shape, rows.dtype, "TC", metadata=metadata), rows


class _OfSpline(Composite):
    def __init__(self, sampled: _Sampled, source: Description) -> None:
        self.output = sampled.output
        self.on_host = sampled.on_host
        self._sampled = sampled
        self._coefficients = spline_coefficients(source, sampled.dtype, sampled.axes, "mirror")

    @property
    def parts(self) -> Sequence[BoundStep]:
        return (self._sampled,)

    @property
    def keeps_value_unit(self) -> bool:
        return self._sampled.keeps_value_unit

    def cost(self) -> float:
        return self.work() / max(self.output.size, 1)

    def work(self) -> float:
        return self._coefficients.work() + self._sampled.work()

    def prepare(self, passes: Passes) -> Node:
        return passes.then(self._sampled, passes.then(self._coefficients, passes.inputs[0]))
