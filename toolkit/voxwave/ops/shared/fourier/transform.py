"""A transform once its input is known: what the CPU and the GPU path are both given."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.ops.shared.fourier.radices import Plan

#: The weights of 1, cos φ and cos 2φ. The windows are periodic, as spectra want them.
WINDOW_TERMS = {
    "hann": (0.5, -0.5, 0.0),
    "hamming": (0.54, -0.46, 0.0),
    "blackman": (0.42, -0.5, 0.08),
}
#: The least that rounds to infinity in float16.
HALF_OVERFLOW = 65520.0


@dataclass(frozen=True)
class AxisTransform:
    #: Its position in the input.
    axis: int
    length: int
    #: How many of the input's values are used; the rest is zero.
    taken: int
    #: Whether one side is real, and the other holds ``length // 2 + 1`` bins.
    is_real: bool
    #: The stages that the user asked for.
    plan: Plan | None
    scale: float
    #: Whether other values lie between those of a line.
    is_strided: bool

    @property
    def bins(self) -> int:
        return self.length // 2 + 1 if self.is_real else self.length


@dataclass(frozen=True)
class Transform:
    #: In the order in which they run.
    axes: tuple[AxisTransform, ...]
    is_inverse: bool
    #: The type to compute in, and that of the parts of stored values.
    real: DType
    storage: DType
    spectrum: str
    shifts: bool
    window: str | None
    detrends: bool
    #: The length of a frame and the distance between two; None without frames.
    framing: tuple[int, int] | None
    #: Whether the trend is a line, and not only the mean.
    removes_slopes: bool = False

    @property
    def is_fusable(self) -> bool:
        """Whether the GPU's kernels can taper the signal as they read it."""
        return not self.removes_slopes and (self.window is None or self.window in WINDOW_TERMS)

    @property
    def gives_complex(self) -> bool:
        return self.spectrum == "complex" and not (self.is_inverse and self.axes[-1].is_real)

    def results(self, one: AxisTransform) -> int:
        return one.length if self.is_inverse else one.bins


def roots_of_unity(numerators: Any, length: int) -> Any:
    """Return exp(−2πi k / length), correctly rounded but for rare ties, and exact on the axes."""
    quarters, rest = np.divmod(4 * np.asarray(numerators) + length // 2, length)
    angle = (rest - length // 2) * (2 * np.arctan(np.longdouble(1)) / length)
    near = (np.cos(angle) - 1j * np.sin(angle)).astype(np.complex128)
    return near * np.array([1, -1j, -1, 1j])[quarters % 4]
