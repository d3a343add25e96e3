"""The median and morph steps: their parameters, and the windows that they make on one input."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.axes import AxisKey, PerAxis, parse_axes
from voxwave.core.chain import Chain
from voxwave.core.choices import MODES, MORPHS, SHAPES, check_choice
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, holds, integer_range, require_numbers, result_type
from voxwave.core.errors import ComplexOrderError, ParameterError
from voxwave.core.passes import Composite, Passes
from voxwave.core.step import BoundStep, Step
from voxwave.core.units import Quantity, parse_real, parse_width
from voxwave.ops.shared.windows.bound import Difference, Select

MOST_IN_WINDOW = 2**30
_STAGES = {"open": ("erode", "dilate"), "close": ("dilate", "erode")}
_HATS = {"tophat": "open", "blackhat": "close"}


def median_step(**shared: Any) -> "Morph":
    return _step("median", False, **shared)


def morph_step(*, op: str, shape: str, **shared: Any) -> "Morph":
    check_choice("op", op, MORPHS)
    check_choice("shape", shape, SHAPES)
    return _step(op, shape == "ball", **shared)


def _step(op: str, is_ball: bool, *, size: Any, axes: Any, mode: str, cval: Any) -> "Morph":
    check_choice("mode", mode, MODES[:-1])
    return Morph(
        op,
        is_ball,
        PerAxis.parse("size", size, _size),
        parse_axes(axes),
        mode,
        parse_real("cval", cval),
    )


def _size(given: Any) -> Quantity:
    size = parse_width("size", given)
    if not size.value or (not size.unit and size.value % 1):
        raise ParameterError(
            f"size must be a whole number from 1, or a length such as 2um; not {size}"
        )
    return size


@dataclass(frozen=True)
class Morph(Step):
    op: str
    is_ball: bool
    size: PerAxis[Quantity]
    axes: tuple[AxisKey, ...] | None
    mode: str
    cval: float

    def bind(self, source: Description, *others: Description) -> BoundStep:
        require_numbers(source.dtype)
        if source.dtype.kind == "c":
            raise ComplexOrderError(
                f"complex values have no order, so {self.op} does not apply; take their abs first"
            )
        if self.mode == "constant" and not holds(source.dtype, self.cval):
            raise ParameterError(f"{source.dtype} cannot hold the cval {self.cval:g}")
        given = source.assigned(self.size, self.axes)
        sizes = [1] * len(source.shape)
        for axis, size in given.items():
            samples = min(size.value / source.step_in(size, axis), 2 * MOST_IN_WINDOW)
            sizes[axis] = 2 * math.floor(samples / 2 + 1e-9) + 1 if size.unit else int(samples)
        if math.prod(sizes) > MOST_IN_WINDOW:
            raise ParameterError(f"a window may have {MOST_IN_WINDOW} samples")
        if self.is_ball and not all(size % 2 for size in sizes):
            raise ParameterError("a ball needs an odd size, so that it has a middle")
        fill = source.dtype.type(self.cval if self.mode == "constant" else 0)
        spanned = [axis for axis, size in enumerate(sizes) if size > 1]
        source.require_no_mixing(spanned, self.axes is not None or not self.size.is_for_all)
        kinds = _STAGES.get(_HATS.get(self.op, self.op), (self.op,))
        stages = [
            Select(source, kind, tuple(sizes), self.is_ball, self.mode, fill) for kind in kinds
        ]
        if len(stages) == 1:
            return stages[0]
        if self.op in _HATS:
            return _Pair(
                replace(source, dtype=self._difference_type(source, sizes)), stages, self.op
            )
        return _Pair(source, stages, self.op)

    def _difference_type(self, source: Description, sizes: list[int]) -> DType:
        """Return a type that holds every value of a top-hat or a black hat."""
        dtype = source.dtype
        if dtype.kind in "fb":
            return dtype
        # What lies outside can push an opening above the input, or a closing below it.
        lowest, highest = integer_range(dtype)
        harmless_fill = lowest if self.op == "tophat" else highest
        is_lopsided = self.mode == "mirror" and not all(size % 2 for size in sizes)
        if is_lopsided or (self.mode == "constant" and self.cval != harmless_fill):
            return result_type(dtype)
        return np.dtype(f"u{dtype.itemsize}") if dtype.kind == "i" else dtype


@dataclass(eq=False)
class _Pair(Composite):
    output: Description
    stages: list[Select]
    op: str

    def __post_init__(self) -> None:
        self.on_host = self.stages[0].on_host

    @property
    def keeps_units(self) -> bool:
        return self.op not in _HATS

    @property
    def keeps_value_unit(self) -> bool:
        return True

    def cost(self) -> float:
        return sum(stage.cost() for stage in self.stages)

    def prepare(self, passes: Passes) -> Chain:
        both = Chain(self.stages[1], Chain(self.stages[0], *passes.inputs))
        if self.op not in _HATS:
            return both
        return Chain(
            Difference(self.output, both.description.dtype, self.op == "tophat"),
            both,
            *passes.inputs,
        )
