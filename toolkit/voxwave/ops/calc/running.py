"""The functions of an expression that run along one axis, each as a few steps in a row."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.regions import Box, Selection, ceil_div, selection_of, shape_of, size_of, spliced
from voxwave.core.ruler import Ruler
from voxwave.core.step import NOT_FINITE, BoundStep, Counts, Tally
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import Kernel, Launch, by_value
from voxwave.ops.calc.analytic import Analytic
from voxwave.ops.shared.recursion.bound import Recursive, as_real_lines
from voxwave.ops.shared.recursion.recurrence import Recurrence

# In the order of neighbours.cu.
GRADIENT, TRAPEZOIDS, TURNS = range(3)
_THREADS = 256
_ITEMS = 4


@cache
def neighbours_kernel(
    source: DType, real: DType, function: int, ignores: bool, is_listed: bool
) -> Kernel:
    return Kernel.of(
        __file__,
        "neighbours",
        INPUT=c_type(source),
        REAL=c_type(real),
        FUNCTION=function,
        IGNORES=int(ignores),
        IS_LISTED=int(is_listed),
        THREADS=_THREADS,
        ITEMS=_ITEMS,
    )


def steps_for(
    name: str, source: Description, axis: int, real: DType, ignores: bool
) -> list[BoundStep]:
    """Return the steps of a function, of which each reads the one before."""
    is_complex = source.dtype.kind == "c"
    output = replace(source, dtype=np.result_type(real, np.complex64) if is_complex else real)
    if is_complex and name in ("hilbert", "turns"):
        raise DTypeError("hilbert and unwrap take real values; take the real part or the angle")
    if name == "position":
        return [_Positions(source, axis)]
    if name == "hilbert":
        return [Analytic(source, axis, real)]
    if name == "gradient":
        return [_Gradient(output, axis, ignores)]
    if name == "cumsum":
        return [_Sum(source, output.dtype, axis, Recurrence(skips=ignores))]
    increments = (_Trapezoids if name == "integral" else _Turns)(output, axis, ignores)
    return [increments, _Sum(output, output.dtype, axis, Recurrence(skips=ignores))]


class _Sum(Recursive):
    @property
    def counts_not_finite(self) -> bool:
        return not self.recurrence.skips

    def may_be_spoiled(self, result: Block) -> bool:
        return not array_module(result).isfinite(result.take(-1, self.axis)).all()

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return {}
        return {
            NOT_FINITE: "NaN or Inf spoils all that follows it in cumsum, integral and unwrap; "
            "--nan ignore passes over it"
        }


class _Positions(BoundStep):
    """It reads one sample of its input, which tells it the device."""

    def __init__(self, source: Description, axis: int) -> None:
        self._ruler = Ruler.of(source, axis)
        self._corner = tuple(range(1) for _ in source.shape)
        self.output = Description.bare((source.shape[axis],), np.dtype(np.float64))

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._corner)

    def share_of_input(self, share: Box) -> Box:
        return tuple(range(0) for _ in self._corner)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 8 * size_of(region)

    def cost(self) -> float:
        return 2.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        return self._ruler.positions(region[0], array_module(blocks[0]))


class _OfNeighbours(BoundStep):
    """Each result is made of a sample and the two beside it."""

    _function: int
    _ruler = Ruler()

    def __init__(self, output: Description, axis: int, ignores: bool) -> None:
        self.output = output
        self._axis = axis
        self._ignores = ignores
        self._real = np.empty(0, output.dtype).real.dtype

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(spliced(region, self._axis, (self._held(region),)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        copies = 0 if gpu else 5
        return copies * size_of(region) * self.output.dtype.itemsize + 32 * len(region[self._axis])

    def cost(self) -> float:
        return 3.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        held = self._held(region)
        first = region[self._axis].start - held.start
        if on_gpu(blocks[0]):
            if out is None:
                out = array_module(blocks[0]).empty(shape_of(region), self.output.dtype)
            self._launch(blocks[0], held, first, out)
            return out
        values = blocks[0].astype(self.output.dtype, copy=False)
        result = np.empty(values.shape, values.dtype)
        with np.errstate(all="ignore"):
            lines, results = (np.moveaxis(one, self._axis, -1) for one in (values, result))
            self._fill(lines, results, held)
        wanted = (*[slice(None)] * self._axis, slice(first, first + len(region[self._axis])))
        return np.ascontiguousarray(result[wanted])

    def _launch(self, block: Block, held: range, first: int, out: Block) -> None:
        lines, results = (as_real_lines(one, self._axis) for one in (block, out))
        outers, count, inner = results.shape
        is_listed = self._ruler.listed is not None
        steps = array_module(out).asarray(self._steps(held), blocking=True) if is_listed else out
        runs = ceil_div(count * inner, _THREADS * _ITEMS)
        sizes = np.array((len(held), inner, first, count, runs), np.int64)
        layout = by_value(sizes, np.float64(self._ruler.step))
        kernel = neighbours_kernel(
            lines.dtype, results.dtype, self._function, self._ignores, is_listed
        )
        launch = Launch(kernel, outers * runs, (_THREADS,), 0, (layout,))
        launch(out.device.id, lines, results, steps)

    def _steps(self, held: range) -> Any:
        if self._ruler.listed is None:
            return self._ruler.step
        return self._ruler.steps(held).astype(self._real)

    def _fill(self, values: Block, result: Block, held: range) -> None:
        """Fill the result along the last axis, as if the signal ended with the block."""
        raise NotImplementedError

    def _held(self, region: Box) -> range:
        span = region[self._axis]
        return range(max(span.start - 1, 0), min(span.stop + 1, self.output.shape[self._axis]))

    def _around_gaps(self, values: Block, increments: Block) -> None:
        """Leave the increments missing at the gaps, and let none bridge a gap."""
        if self._ignores:
            is_gap = ~np.isfinite(values)
            np.copyto(increments[..., 1:], 0, where=is_gap[..., :-1])
            np.copyto(increments, np.nan, where=is_gap)


class _ByCoordinate(_OfNeighbours):
    def __init__(self, output: Description, axis: int, ignores: bool) -> None:
        super().__init__(output, axis, ignores)
        self._ruler = Ruler.of(output, axis)
        output.require_ordered(axis)
        own = output.coordinate(axis)
        if own and not own.assumed_step and own.rounded_step:
            self._ruler = Ruler(step=own.rounded_step)


class _Trapezoids(_ByCoordinate):
    _function = TRAPEZOIDS

    def _fill(self, values: Block, result: Block, held: range) -> None:
        result[..., 0] = 0
        np.add(values[..., 1:], values[..., :-1], out=result[..., 1:])
        result[..., 1:] *= self._steps(held) / 2
        self._around_gaps(values, result)


class _Gradient(_ByCoordinate):
    _function = GRADIENT

    def __init__(self, output: Description, axis: int, ignores: bool) -> None:
        super().__init__(output, axis, ignores)
        if output.shape[axis] == 1:
            raise ShapeError(f"a gradient needs two samples, and axis {output.names[axis]} has one")
        if self._ruler.listed is not None and not np.diff(self._ruler.listed).all():
            raise ShapeError(
                "the coordinate repeats a value, where there is no gradient; first merge those "
                "rows with interp --repeats mean"
            )

    def _fill(self, values: Block, result: Block, held: range) -> None:
        steps = self._steps(held)
        if self._ruler.listed is None:
            np.subtract(values[..., 2:], values[..., :-2], out=result[..., 1:-1])
            result[..., 1:-1] /= 2 * steps
            result[..., 0] = (values[..., 1] - values[..., 0]) / steps
            result[..., -1] = (values[..., -1] - values[..., -2]) / steps
            return
        slopes = (values[..., 1:] - values[..., :-1]) / steps
        weighted = slopes[..., :-1] * steps[1:] + slopes[..., 1:] * steps[:-1]
        result[..., 1:-1] = weighted / (steps[:-1] + steps[1:])
        result[..., 0] = slopes[..., 0]
        result[..., -1] = slopes[..., -1]


class _Turns(_OfNeighbours):
    """The whole turns that bring each phase within half a turn of the one before."""

    _function = TURNS

    def _fill(self, values: Block, result: Block, held: range) -> None:
        back = np.subtract(values[..., :-1], values[..., 1:], out=result[..., 1:])
        result[..., 0] = 0
        # As in NumPy, a jump of exactly half a turn stays.
        turns = abs(back)
        turns /= 2 * math.pi
        turns -= 0.5
        np.copysign(np.ceil(turns, out=turns), back, out=back)
        self._around_gaps(values, result)
