"""One pass over an array on the GPU: lines along one axis, with what is fused into its two ends.

ends.cuh is the other half of this file.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.choices import SPECTRA
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape
from voxwave.cuda.elements import c_type
from voxwave.cuda.kernels import by_value
from voxwave.ops.shared.fourier.transform import WINDOW_TERMS, AxisTransform, Transform


class Inlet(NamedTuple):
    #: The type of a value, or of each of its two parts.
    part: DType
    is_complex: bool
    #: The length of the axis in memory, and how much of each line is read.
    present: int
    taken: int
    #: Whether that is the first half of a symmetric spectrum.
    is_half: bool = False
    #: Whether frequency 0 lies in the middle.
    is_shifted: bool = False
    #: The distance between frames; 0 without them.
    hop: int = 0
    window: str | None = None
    detrends: bool = False


class Outlet(NamedTuple):
    part: DType
    is_complex: bool
    results: int
    #: Whether the values are real, before ``spectrum`` is taken.
    is_real: bool = False
    is_shifted: bool = False
    spectrum: str = "complex"
    scale: float = 1.0


@dataclass(frozen=True)
class Pass:
    """The array is (outer, axis, inner), and the result (outer, frames, results, inner)."""

    outer: int
    frames: int
    inner: int
    length: int
    real: DType
    is_inverse: bool
    inlet: Inlet
    outlet: Outlet

    @property
    def lines(self) -> int:
        return self.outer * self.frames * self.inner

    @property
    def is_forward_real(self) -> bool:
        return not self.inlet.is_complex and self.outlet.results < self.length

    @property
    def is_plain(self) -> bool:
        """Whether lines are read whole and as they lie."""
        inlet = self.inlet
        wanted = self.length // 2 + 1 if inlet.is_half else self.length
        return not inlet.hop and inlet.present == inlet.taken == wanted

    @property
    def result_bytes(self) -> int:
        outlet = self.outlet
        return self.lines * outlet.results * outlet.part.itemsize * (2 if outlet.is_complex else 1)

    @property
    def fits_in_place(self) -> bool:
        inlet = self.inlet
        outlet = self.outlet
        is_same_type = (inlet.part, inlet.is_complex) == (outlet.part, outlet.is_complex)
        return is_same_type and inlet.present == outlet.results and not inlet.hop

    def into_work(self, is_complex: bool = True, count: int | None = None) -> "Pass":
        """Return this pass with a work array as its target, by default of whole complex lines."""
        return replace(
            self, outlet=Outlet(self.real, is_complex, count or self.length, not is_complex)
        )

    def from_work(self, is_complex: bool = True, count: int | None = None) -> "Pass":
        count = count or self.length
        inlet = Inlet(self.real, is_complex, count, count)
        return replace(self, outer=self.outer * self.frames, frames=1, inlet=inlet)

    def macros(self) -> dict[str, str | int]:
        inlet = self.inlet
        outlet = self.outlet
        is_windowed = inlet.window is not None and inlet.taken > 1
        return {
            "REAL": c_type(self.real),
            "INPUT": c_type(inlet.part),
            "COMPLEX_IN": int(inlet.is_complex),
            "HALF_IN": int(inlet.is_half),
            "SHIFTED_IN": int(inlet.is_shifted),
            "FRAMED": int(inlet.hop > 0),
            "WINDOWED": int(is_windowed),
            "DETRENDED": int(inlet.detrends),
            "OUTPUT": c_type(outlet.part),
            "COMPLEX_OUT": int(outlet.is_complex),
            "REAL_OUT": int(outlet.is_real),
            "SHIFTED_OUT": int(outlet.is_shifted),
            "SPECTRUM": SPECTRA.index(outlet.spectrum),
            "WATCHED": int(outlet.part == np.float16),
            "STRIDED": int(self.inner > 1),
            "PLAIN": int(self.is_plain),
        }

    def geometry(self, conjugates: bool, radix: int = 1, span: int = 1) -> Any:
        """Return the kernels' ``Geometry``. An inverse runs forward, between two conjugations."""
        inlet = self.inlet
        sign = -1 if conjugates else 1
        sizes: tuple[int, ...] = (
            self.lines,
            self.inner,
            self.frames,
            inlet.hop,
            inlet.present,
            inlet.taken,
        )
        sizes += (self.length, self.outlet.results, self.length // radix, span)
        reals = (sign, self.outlet.scale, *WINDOW_TERMS.get(inlet.window or "", (1, 0, 0)), 0)
        return by_value(np.array(sizes, np.int64), np.array(reals, self.real))


def make_passes(
    job: Transform, shape: Shape, part: DType, is_complex: bool
) -> list[tuple[AxisTransform, Pass]]:
    """Return a pass for each transformed axis of an array of values of this shape."""
    lengths = list(shape)
    # Decibels or a phase may fit in float16 where the values that they come from do not.
    between = job.storage if job.spectrum == "complex" else job.real
    passes: list[tuple[AxisTransform, Pass]] = []
    for one in job.axes:
        is_first = not passes
        is_last = one is job.axes[-1]
        axis = one.axis
        frame, hop = job.framing or (0, 0)
        shifts = job.shifts and not one.is_real
        inlet = Inlet(
            part if is_first else between,
            is_complex or not is_first,
            lengths[axis],
            one.taken,
            one.is_real and job.is_inverse,
            shifts and job.is_inverse,
            hop,
            job.window,
            job.detrends and is_first,
        )
        outlet = Outlet(
            job.storage if is_last else between,
            job.gives_complex or not is_last,
            job.results(one),
            one.is_real and job.is_inverse,
            shifts and not job.is_inverse,
            job.spectrum if is_last else "complex",
            one.scale,
        )
        outer = math.prod(lengths[:axis])
        inner = math.prod(lengths[axis + 1 :])
        frames = (lengths[axis] - frame) // hop + 1 if hop else 1
        passes.append(
            (one, Pass(outer, frames, inner, one.length, job.real, job.is_inverse, inlet, outlet))
        )
        lengths[axis] = outlet.results
    return passes
