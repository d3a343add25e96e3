"""The affine step: its options, and the copy or the resampling that they come to."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

import numpy as np

from voxwave.core.axes import PerAxis, chosen_axes, find_axes
from voxwave.core.blocks import to_host
from voxwave.core.chain import Node
from voxwave.core.choices import WARP_METHODS, WARP_MODES
from voxwave.core.description import Description
from voxwave.core.dtypes import holds, require_numbers, result_type
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.inputs import Operand
from voxwave.core.metadata import Kind
from voxwave.core.passes import Composite, Passes
from voxwave.core.step import BoundStep
from voxwave.core.units import Quantity, parse_quantity, parse_width
from voxwave.ops.affine.frame import Frame, snapped
from voxwave.ops.affine.tables import Numbers, matrix_on, shifts_for
from voxwave.ops.shared.options import (
    AxisKeys,
    Flag,
    Precision,
    Real,
    StepWithOptions,
    one_of,
    per_axis,
)
from voxwave.ops.shared.warping.moving import Move, Track
from voxwave.ops.shared.warping.resampling import resampling
from voxwave.ops.shared.warping.warp import ORDERS, Warp


def _distance(name: str, given: Any) -> Quantity:
    length = parse_quantity(given)
    if not math.isfinite(length.value):
        raise ParameterError(f"{name} must be finite, not {length}")
    return length


def _degrees(name: str, given: Any) -> float:
    is_in_radians = isinstance(given, str) and given.strip().endswith("rad")
    angle = _distance(name, given.strip().removesuffix("rad") if is_in_radians else given)
    if angle.unit not in ("", "deg"):
        raise ParameterError(f"{name} takes an angle such as 30deg, not {angle}")
    return math.degrees(angle.value) if is_in_radians else angle.value


def _margins(name: str, given: Any) -> tuple[Quantity, ...]:
    """Read one width for both ends of an axis, or the two as in 10:20."""
    is_pair = isinstance(given, list | tuple) and not isinstance(given, Quantity)
    ends = given.split(":") if isinstance(given, str) else given if is_pair else [given]
    if len(ends) not in (1, 2):
        raise ParameterError(f"{name} takes one width an axis, or two as in y=10:20")
    return tuple(parse_width(name, end) for end in (ends[0], ends[-1]))


@dataclass(frozen=True, kw_only=True)
class Sampling(StepWithOptions):
    """The options of a step that moves an image: how it is read between and beyond its samples."""

    #: None leaves it to the input: ``nearest`` for labels and masks, and else ``linear``.
    method: Annotated[str, one_of(WARP_METHODS)] | None
    mode: Annotated[str, one_of(WARP_MODES)]
    cval: Real | None
    precision: Precision | None

    def check(self) -> None:
        if self.cval is not None and self.mode != "constant":
            raise ParameterError(f"--cval is for --mode constant, and not for {self.mode}")

    def shifted(self, source: Description, shifts: Mapping[int, Any]) -> BoundStep:
        """Return the step that shifts each image by its own amount, in a type that any allows."""
        return self._moved(source, Frame(source), shifts, may_copy=False)

    def _moved(
        self, source: Description, frame: Frame, shifts: Mapping[int, Any], may_copy: bool = True
    ) -> BoundStep:
        require_numbers(source.dtype)
        if not source.size and frame.grid.size:
            raise ShapeError("the input is empty, so there is nothing to move")
        pull = snapped(frame.pull)[:-1]
        fill = self._fill(source, has_shifts=bool(shifts))
        grid = frame.grid
        tracks = _tracks(pull) if may_copy and not shifts else None
        is_inside = tracks is not None and all(
            track.positions(range(length)) == range(source.shape[track.axis])
            for track, length in zip(tracks, grid.shape, strict=True)
        )
        if is_inside or self.mode != "constant":
            fill = 0.0
        if math.isnan(fill):
            grid = grid.with_metadata(nodata=math.nan)
        keeps_type = holds(source.dtype, fill)
        if tracks is not None and keeps_type:
            return Move(source.shape, grid, tracks, self.mode, fill)
        order = ORDERS[self._method(source)] if tracks is None else 1
        if order == 0 and keeps_type:
            return resampling(source, grid, _warp(pull, shifts, source, grid, 0, self.mode, fill))
        if source.metadata.kind is Kind.LABELS:
            raise DTypeError(
                "the input holds labels, whose numbers only name objects and cannot be mixed; "
                "give --method nearest and a whole --cval, or leave both out"
            )
        grid = replace(grid, dtype=result_type(source.dtype, self.precision))
        return resampling(source, grid, _warp(pull, shifts, source, grid, order, self.mode, fill))

    def _method(self, source: Description) -> str:
        return self.method or ("nearest" if _names_things(source) else "linear")

    def _fill(self, source: Description, has_shifts: bool) -> float:
        if self.cval is None:
            is_missing = has_shifts or source.metadata.nodata is not None
            return math.nan if is_missing and not _names_things(source) else 0.0
        if source.dtype.kind == "c" and self.cval and not math.isnan(self.cval):
            raise ParameterError("for complex data, --cval must be 0 or nan")
        return self.cval


def _names_things(source: Description) -> bool:
    return source.metadata.kind in (Kind.LABELS, Kind.MASK) or source.dtype.kind == "b"


def _tracks(pull: Any) -> list[Track] | None:
    """Return how each axis is copied, if no position falls between samples."""
    linear = abs(pull[:, :-1])
    is_reordering = (linear.sum(0) == 1).all() and (linear.sum(1) == 1).all()
    if not is_reordering or (pull != np.rint(pull)).any():
        return None
    axes = [int(column.argmax()) for column in linear.T]
    return [Track(axis, int(pull[axis, -1]), int(pull[axis, own])) for own, axis in enumerate(axes)]


def _warp(
    pull: Any,
    shifts: Mapping[int, Any],
    source: Description,
    grid: Description,
    order: int,
    mode: str,
    fill: float,
) -> Warp:
    rank = len(pull)
    differs = pull != np.eye(rank, rank + 1)
    axes = [
        axis
        for axis in range(rank)
        if differs[axis].any()
        or differs[:, axis].any()
        or axis in shifts
        or source.shape[axis] != grid.shape[axis]
    ]
    drift = None
    if shifts:
        still = np.zeros_like(next(iter(shifts.values())))
        if mixed := [axis for axis in axes if still.shape[axis] > 1]:
            raise ShapeError(
                f"--shifts differ along {source.names[mixed[0]]}, so nothing else may move that "
                "axis in the same step; give two steps in a chain"
            )
        drift = -snapped(np.stack([shifts.get(axis, still) for axis in axes], -1))
    return Warp(tuple(axes), pull[np.ix_(axes, axes)], pull[axes, -1], order, mode, fill, drift)


@dataclass(frozen=True, kw_only=True)
class Affine(Sampling):
    """The moves are made in the order of these fields."""

    #: An operand is another table for each input.
    shifts: Numbers | Operand | None
    deskew: Annotated[PerAxis[float], per_axis(_degrees)] | None
    matrix: Numbers | None
    flip: AxisKeys | None
    rotate: Annotated[float, _degrees] | None
    shift: Annotated[PerAxis[Quantity], per_axis(_distance)] | None
    fit: Flag
    pad: Annotated[PerAxis[tuple[Quantity, ...]], per_axis(_margins)] | None
    axes: AxisKeys | None

    def check(self) -> None:
        super().check()
        moves = ("shift", "rotate", "flip", "pad", "deskew", "matrix", "shifts")
        if all(getattr(self, name) is None for name in moves):
            raise ParameterError(f"give one or more of {', '.join(f'--{one}' for one in moves)}")
        if self.deskew and (
            len(self.deskew.values) > 1 or not 0 < abs(self.deskew.values[0]) <= 90
        ):
            raise ParameterError(
                "deskew takes one angle, between the sheet and the coverslip: up to 90deg, "
                "and not 0"
            )
        if self.fit and self.operands:
            raise ParameterError("--fit needs one table of --shifts, and no template; or use --pad")

    @property
    def operands(self) -> Sequence[Operand]:
        return [self.shifts] if isinstance(self.shifts, Operand) else []

    def bind(self, source: Description, *others: Description) -> BoundStep:
        if others:
            return _ShiftsOfEachInput(self, source, others[0])
        shifts = shifts_for(self.shifts, source) if isinstance(self.shifts, Numbers) else {}
        return self._with_shifts(source, shifts)

    def _with_shifts(self, source: Description, shifts: Mapping[int, Any]) -> BoundStep:
        frame = Frame(source)
        frame.require_places(list(shifts), "--shifts")
        if self.deskew:
            scan, tilted = self._sheet(source, self.deskew)
            frame.deskew(scan, tilted, self.deskew.values[0])
        if self.matrix:
            axes = self._unless_colours(source, source.signal_axes(self.axes), False)
            frame.transform(*matrix_on(self.matrix, axes, self.axes is not None))
        for axis in find_axes(self.flip or (), source.axes):
            frame.flip(axis)
        if self.rotate is not None:
            down, across = self._plane(source)
            frame.rotate(down, across, self.rotate)
        if self.shift:
            frame.shift(self._assigned(source, self.shift))
        if self.fit:
            drift = np.zeros(
                (max((one.size for one in shifts.values()), default=1), len(source.shape))
            )
            for axis, values in shifts.items():
                drift[:, axis] = -values.ravel()
            frame.fit(drift)
        for axis, ends in self._assigned(source, self.pad).items() if self.pad else ():
            frame.pad(axis, *(_whole_samples(end, frame.grid, axis) for end in ends))
        return self._moved(source, frame, shifts)

    def _assigned(self, source: Description, values: PerAxis[Any]) -> dict[int, Any]:
        """Values that name their axes need not keep to ``--axes``, which may be a turn's plane."""
        assigned = source.assigned(values, None if values.keys else self.axes)
        self._unless_colours(source, list(assigned), not values.is_for_all)
        return assigned

    def _unless_colours(self, source: Description, axes: list[int], are_named: bool) -> list[int]:
        source.require_no_mixing(axes, are_named or self.axes is not None)
        return axes

    def _plane(self, source: Description) -> list[int]:
        axes = chosen_axes(self.axes, source.axes)
        if self.axes is None and {"y", "x"} <= set(source.names):
            axes = sorted(find_axes("yx", source.axes))
        if len(axes) != 2:
            raise ShapeError(
                f"--rotate turns in the plane of two axes, and the axes are {source.axes}; "
                "name two, as in --axes zx"
            )
        return self._unless_colours(source, axes, False)

    def _sheet(self, source: Description, angle: PerAxis[float]) -> list[int]:
        """Return the axis of the scan, and that of the pictures which is tilted."""
        keys = angle.keys or ("x",)
        if not angle.keys and self.axes and self.rotate is None and self.matrix is None:
            if len(self.axes) != 2:
                raise ShapeError(
                    "for --deskew, --axes names the scan and the tilted axis, as in zy"
                )
            return chosen_axes(self.axes, source.axes)
        return find_axes(("z", *keys), source.axes)


def _whole_samples(width: Quantity, grid: Description, axis: int) -> int:
    samples = float(snapped(np.array(width.value / grid.step_in(width, axis))))
    if not width.unit and samples != int(samples):
        raise ParameterError(f"pad takes whole samples or a length such as 2um, not {width}")
    return math.ceil(samples)


class _ShiftsOfEachInput(Composite):
    """The table's values are read in a pass, and do not change the result's shape or type."""

    keeps_units = True

    def __init__(self, step: Affine, source: Description, table: Description) -> None:
        self._step = step
        self._source = source
        self._table = table
        last = source.signal_axes(None)[-1]
        self._like = step._with_shifts(source, {last: np.zeros((1,) * len(source.shape))})
        self.output = self._like.output
        self.on_host = self._like.on_host

    def cost(self) -> float:
        return self._like.cost()

    def prepare(self, passes: Passes) -> Node:
        image, table = passes.inputs
        numbers = Numbers.of("--shifts", to_host(passes.held(table)), self._table)
        return passes.then(replace(self._step, shifts=numbers).bind(self._source), image)
