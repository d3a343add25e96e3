"""What the steps of median and morph share: options, and the windows that those make."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from voxwave.core.axes import PerAxis
from voxwave.core.choices import MODES
from voxwave.core.description import Description
from voxwave.core.dtypes import holds, require_numbers
from voxwave.core.errors import ComplexOrderError, ParameterError
from voxwave.core.regions import Shape
from voxwave.core.units import Quantity, parse_width
from voxwave.ops.shared.options import (
    AxisKeys,
    Real,
    StepWithOptions,
    one_of,
    per_axis,
)
from voxwave.ops.shared.windows.bound import Select

MOST_IN_WINDOW = 2**30


def _size(name: str, given: Any) -> Quantity:
    size = parse_width(name, given)
    if not size.value or (not size.unit and size.value % 1):
        raise ParameterError(
            f"size must be a whole number from 1, or a length such as 2um; not {size}"
        )
    return size


Sizes = Annotated[PerAxis[Quantity], per_axis(_size)]


@dataclass(frozen=True, kw_only=True)
class WindowStep(StepWithOptions):
    """A step that selects one sample from the window around each."""

    size: Sizes
    axes: AxisKeys | None
    mode: Annotated[str, one_of(MODES[:-1])]
    cval: Real

    def _sizes(self, source: Description, op: str) -> Shape:
        """Return the window's size on every axis, or raise if ``op`` cannot take this input."""
        require_numbers(source.dtype)
        if source.dtype.kind == "c":
            raise ComplexOrderError(
                f"complex values have no order, so {op} does not apply; take their abs first"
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
        spanned = [axis for axis, size in enumerate(sizes) if size > 1]
        source.require_no_mixing(spanned, self.axes is not None or not self.size.is_for_all)
        return tuple(sizes)

    def _selection(self, source: Description, kind: str, sizes: Shape, is_ball: bool) -> Select:
        fill = source.dtype.type(self.cval if self.mode == "constant" else 0)
        return Select(source, kind, sizes, is_ball, self.mode, fill)
