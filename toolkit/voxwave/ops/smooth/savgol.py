"""``--savgol``: the value or a derivative of the polynomial that best fits each window."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import legendre

from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, result_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.evaluation import gather
from voxwave.core.regions import Box, Selection, selection_of, shape_of, size_of, spliced
from voxwave.core.step import BoundStep, Counts, Step, Tally
from voxwave.core.units import Quantity, parse_width, whole_number
from voxwave.ops.shared.edges.folding import fold
from voxwave.ops.shared.separable.bound import BoundFilter, bind_stages
from voxwave.ops.shared.separable.stage import Stage

HIGHEST_DEGREE = 30


class Fit(NamedTuple):
    window: Quantity
    degree: int


def parse_fit(name: str, given: Any) -> Fit:
    parts = given.split(",") if isinstance(given, str) else given
    is_pair = hasattr(parts, "__len__") and len(parts) == 2
    if not is_pair or (degree := whole_number(parts[1], 0, HIGHEST_DEGREE)) is None:
        raise ParameterError(f"{name} takes a window and a degree up to {HIGHEST_DEGREE}: 11,3")
    window = parse_width(name, parts[0])
    if not window.unit and window.value % 1:
        raise ParameterError(f"{name} needs a window of whole samples, or a length; not {window}")
    return Fit(window, degree)


@dataclass(frozen=True)
class Savgol(Step):
    """Along one axis."""

    fit: Fit
    axis: int
    derivative: int
    #: None fits the first and the last window to give the ends.
    mode: str | None
    cval: float
    precision: str | None

    def bind(self, source: Description, *others: Description) -> BoundStep:
        window, degree = self.fit
        length = source.shape[self.axis]
        source.require_even([self.axis])
        step = source.step_in(window, self.axis)
        radius = math.floor(min(window.value / step / 2 + 1e-9, length))
        size = 2 * radius + 1 if window.unit else int(window.value)
        if size <= degree or self.derivative > degree:
            raise ParameterError(
                f"the degree {degree} must be less than the window of {size} samples, and at "
                "least --derivative"
            )
        if size > length:
            raise ShapeError(
                f"the window is longer than axis {source.names[self.axis]}, which has {length} "
                "samples; give a shorter --savgol, or other --axes"
            )
        # Legendre's polynomials keep a long window well conditioned.
        places = np.linspace(-1, 1, size)
        fitting = np.linalg.pinv(legendre.legvander(places, degree))
        per_unit = source.dimensions[self.axis].direction / (max(size - 1, 1) / 2 * step)
        derived = legendre.legder(np.eye(degree + 1), self.derivative, per_unit)
        values = legendre.legval(places, derived).T
        mode = self.mode or "nearest"
        # As in SciPy, an even window has its centre half a sample after the result's.
        taps = np.pad(legendre.legval(0.0, derived) @ fitting, (1 - size % 2, 0))
        stage = Stage(source.shape, self.axis, mode, fold(taps, length, mode))
        dtype = result_type(source.dtype, self.precision)
        # A derivative is a small difference of large sums, which float32 would lose to an offset.
        wide = np.promote_types(dtype, np.float64) if self.derivative else dtype
        inner = bind_stages(source, wide, [stage], self.cval, "propagate", {})
        if self.mode and wide == dtype:
            return inner
        return _Fitted(inner, dtype, self.axis, None if self.mode else (fitting, values))


class _Fitted(BoundStep):
    """It narrows a filter's result to its own type, and replaces the ends."""

    counts_not_finite = True

    def __init__(
        self, inner: BoundFilter, dtype: DType, axis: int, ends: tuple[Any, Any] | None
    ) -> None:
        """``ends`` has the matrices from a window to its polynomial, and on to its results."""
        self._inner = inner
        self._axis = axis
        self._fitting: Any = ends[0] if ends else None
        self._values: Any = ends[1] if ends else ()
        self.output = replace(inner.output, dtype=dtype)
        self._is_narrowed = dtype != inner.output.dtype

    @property
    def keeps_units(self) -> bool:
        return self._inner.keeps_units

    @property
    def is_signed(self) -> bool:
        return self._inner.is_signed

    def may_be_spoiled(self, result: Block) -> bool:
        return self._inner.may_be_spoiled(result)

    def needs(self, region: Box, which: int = 0) -> Selection:
        if self._fitting is None:
            return self._inner.needs(region)
        return selection_of(spliced(region, self._axis, (self._held(region[self._axis]),)))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        lines = size_of(spliced(region, self._axis, ()))
        wide = self._is_narrowed * size_of(region) * self._inner.output.dtype.itemsize
        return self._inner.scratch_bytes(region, gpu) + wide + 48 * lines * len(self._values)

    def cost(self) -> float:
        return self._inner.cost()

    def warnings(self, counts: Counts) -> dict[str, str]:
        return self._inner.warnings(counts)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        xp = array_module(blocks[0])
        reached = blocks[0]
        if self._fitting is not None:
            reached = gather(reached, self.needs(region), self._inner.needs(region))
        if self._is_narrowed:
            out = xp.empty(shape_of(region), self.output.dtype) if out is None else out
            with np.errstate(over="ignore"):
                out[...] = self._inner.apply([reached], region, tally, None)
        else:
            out = self._inner.apply([reached], region, tally, out)
        lines, results = (xp.moveaxis(one, self._axis, -1) for one in (blocks[0], out))
        span = region[self._axis]
        size = len(self._values)
        length = self.domain[self._axis]
        for first, end in (0, range(size // 2)), (length - size, range(length - size // 2, length)):
            if own := range(max(end.start, span.start), min(end.stop, span.stop)):
                window = lines[..., first - self._held(span).start :][..., :size]
                values = self._values[own.start - first : own.stop - first]
                with np.errstate(all="ignore"):
                    results[..., own.start - span.start : own.stop - span.start] = sum(
                        (window * weights).sum(-1, keepdims=True) * shape
                        for weights, shape in zip(
                            xp.asarray(self._fitting), xp.asarray(values.T.copy()), strict=True
                        )
                    )
        return out

    def _held(self, span: range) -> range:
        size = len(self._values)
        length = self.domain[self._axis]
        start = min(max(span.start - size // 2, 0), length - size)
        return range(start, max(min(span.stop + size // 2, length), size))
