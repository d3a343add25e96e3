"""The morph step: its options, and the erosions and dilations that it is made of."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from voxwave.core.chain import Chain
from voxwave.core.choices import MORPHS, SHAPES, WINDOW_MORPHS
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, integer_range, result_type
from voxwave.core.errors import ParameterError
from voxwave.core.passes import Composite, Passes
from voxwave.core.regions import Shape
from voxwave.core.step import BoundStep
from voxwave.core.units import Quantity, parse_width
from voxwave.ops.morph.objects import on_objects
from voxwave.ops.shared.options import one_of
from voxwave.ops.shared.windows.bound import Difference, Select
from voxwave.ops.shared.windows.step import Sizes, WindowStep

_STAGES = {"open": ("erode", "dilate"), "close": ("dilate", "erode")}
_HATS = {"tophat": "open", "blackhat": "close"}


@dataclass(frozen=True, kw_only=True)
class Morph(WindowStep):
    op: Annotated[str, one_of(MORPHS)]
    shape: Annotated[str, one_of(SHAPES)]
    size: Sizes | None  # type: ignore[assignment]
    distance: Annotated[Quantity, parse_width] | None = None

    def check(self) -> None:
        has_window, grows = self.op in WINDOW_MORPHS, self.op in ("expand", "ring")
        if grows and self.distance is None:
            raise ParameterError(f"{self.op} needs --distance, as in --distance 5 or 2um")
        if self.distance is not None and not grows:
            raise ParameterError(f"--distance is for expand and ring, not for {self.op}")
        if has_window and self.size is None:
            raise ParameterError(f"{self.op} needs --size, as in --size 3 or 2um")
        window = self.size, self.shape, self.mode, self.cval
        if not has_window and window != (None, "box", "reflect", 0):
            raise ParameterError(
                f"{self.op} has no window, so it takes no --size, --shape, --mode or --cval"
            )

    @property
    def keeps_labels(self) -> bool:
        return self.op in ("expand", "ring", "skeleton")

    def takes_objects(self, which: int) -> bool:
        return self.op not in WINDOW_MORPHS

    def bind(self, source: Description, *others: Description) -> BoundStep:
        if self.op not in WINDOW_MORPHS:
            return on_objects(source, self.op, self.axes, self.distance)
        sizes = self._sizes(source, self.op)
        is_ball = self.shape == "ball"
        if is_ball and not all(size % 2 for size in sizes):
            raise ParameterError("a ball needs an odd size, so that it has a middle")
        kinds = _STAGES.get(_HATS.get(self.op, self.op), (self.op,))
        stages = [self._selection(source, kind, sizes, is_ball) for kind in kinds]
        if len(stages) == 1:
            return stages[0]
        if self.op in _HATS:
            return _Pair(
                replace(source, dtype=self._difference_type(source, sizes)), stages, self.op
            )
        return _Pair(source, stages, self.op)

    def _difference_type(self, source: Description, sizes: Shape) -> DType:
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
