"""The fft step: how its options become a transform of one input."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import DType, bfloat16, real_type
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.limits import LONGEST_TRANSFORM
from voxwave.core.passes import InTurn
from voxwave.core.step import BoundStep
from voxwave.core.units import Quantity
from voxwave.ops.fft.averages import Averaged
from voxwave.ops.fft.bound import BoundFft
from voxwave.ops.fft.calibration import UNCALIBRATED, Calibration
from voxwave.ops.fft.cross import CrossSpectrum, lined_up
from voxwave.ops.fft.frequencies import rate_along
from voxwave.ops.fft.inverting import missing_length, settled
from voxwave.ops.fft.options import FftOptions
from voxwave.ops.fft.recipes import steps_of
from voxwave.ops.fft.result import (
    TableRequest,
    describe_signal,
    describe_spectrum,
    with_pairs,
    without_pairs,
)
from voxwave.ops.shared.fourier.radices import requested_plan
from voxwave.ops.shared.fourier.transform import AxisTransform, Transform

_USUAL_FRAME = 256


@dataclass(frozen=True, kw_only=True)
class Fft(FftOptions):
    def bind(self, source: Description, *others: Description) -> BoundStep:
        if self.reference is not None:
            return self._crossed(source, *others)
        if steps := steps_of(self, source):
            return InTurn(steps, source)
        if self.inverse:
            step, source = settled(self, source)
            return step._bind(source)
        if not self.average:
            return self._bind(source)
        spectrum = "power" if self.spectrum == "complex" else self.spectrum
        frames = replace(
            self, spectrum={**UNCALIBRATED, "db": "power"}.get(spectrum, spectrum)
        )._bind(source)
        return Averaged(frames, replace(self, spectrum=spectrum)._bind(source, False), self.average)

    def _crossed(self, source: Description, *others: Description) -> CrossSpectrum:
        length = min((source.shape[axis] for axis in self.chosen(source)), default=0)
        is_real = all(one.dtype.kind != "c" for one in (source, *others))
        # What is left open is as in SciPy.
        plain = replace(
            self,
            spectrum="complex",
            reference=None,
            average=None,
            frame=self.frame or Quantity(min(_USUAL_FRAME, max(length, 1))),
            window=self.window or "hann",
            detrend=True,
            real=self.real or (is_real and not self.shift),
        )
        frames = plain._bind(source)
        axis = frames.transform.axes[0].axis
        if self.spectrum == "coherence" and frames.output.shape[axis] < 2:
            raise ShapeError(
                "the coherence of a single frame is 1 whatever the signals are; give a --frame "
                f"that is several times shorter than their {length} samples"
            )
        reference: BoundFft | int
        if isinstance(self.reference, str | int):
            reference = source.channel(self.reference)
        else:
            other = lined_up(others[0], source, axis)
            reference = replace(plain, axes=(min(axis, len(other.shape) - 1),))._bind(other)
        density = replace(plain, spectrum="psd")._bind(source, False)
        like = density if self.spectrum == "coherence" else plain._bind(source, False)
        return CrossSpectrum(self.spectrum, frames, reference, density, like)

    def _bind(self, source: Description, keeps_frames: bool = True) -> BoundFft:
        narrowest = np.dtype("f2") if source.dtype.name == "bfloat16" else source.dtype
        real = real_type(narrowest, "float32" if self.storage else self.precision)
        has_pairs = (
            self.interleaved and source.dtype.kind != "c" and (self.inverse or not self.real)
        )
        values = without_pairs(source) if has_pairs else source
        if self.real and not self.inverse and source.dtype.kind == "c":
            raise DTypeError("--real needs real input; leave it out for complex values")
        if not values.shape:
            raise ShapeError("fft needs an axis, but the input is a single value")
        chosen = self.chosen(values)
        values = self.with_rate(values, chosen)
        values.require_no_mixing(chosen, self.axes is not None or self.inverse)
        if not self.inverse:
            values.require_even(chosen)
        warnings: dict[str, str] = {}
        framing = self._framing(values, chosen)
        transform = Transform(
            self._axis_transforms(values, chosen, framing),
            self.inverse,
            real,
            self._storage_type(real),
            UNCALIBRATED.get(self.spectrum, self.spectrum),
            self.shift,
            self.window,
            self.removed_trend is not None,
            framing if keeps_frames else None,
            self.trend == "linear",
        )
        dtype = np.dtype("f4") if self.widens and self.storage == "bfloat16" else transform.storage
        gives_pairs = self.interleaved and transform.gives_complex
        if transform.gives_complex and not gives_pairs:
            dtype = np.result_type(real, np.complex64)
        if self.inverse:
            output = describe_signal(values, transform)
        else:
            request = TableRequest(self.spectrum, self.frequency_unit, self.is_table)
            output = describe_spectrum(values, transform, self.norm, request)
        output = replace(with_pairs(output) if gives_pairs else output, dtype=dtype)
        if 0 in chosen and values.metadata.table:
            warnings |= values.metadata.table.dropped_text("the rows are transformed")
        calibration = None
        if self.spectrum in UNCALIBRATED or self.frequency_unit:
            rates = [
                rate_along(values, one.axis, self.frequency_unit).samples for one in transform.axes
            ]
            calibration = (
                Calibration.of(self.spectrum, transform, rates)
                if self.spectrum in UNCALIBRATED
                else None
            )
        return BoundFft(
            source,
            output,
            transform,
            has_pairs,
            gives_pairs,
            warnings,
            calibration,
            self.frequency_unit,
            values,
        )

    def _storage_type(self, real: DType) -> DType:
        return bfloat16() if self.storage == "bfloat16" else np.dtype(self.storage or real)

    def _framing(self, source: Description, chosen: list[int]) -> tuple[int, int] | None:
        if self.frame is None:
            return None
        if len(chosen) > 1:
            raise ShapeError(f"--frame cuts one axis, not {len(chosen)}; choose it with --axes")
        axis = chosen[0]

        def in_samples(span: Quantity) -> int:
            return max(1, round(min(span.value / source.step_in(span, axis), LONGEST_TRANSFORM)))

        frame = in_samples(self.frame)
        if frame > source.shape[axis]:
            raise ShapeError(
                f"a frame of {frame} is longer than the signal, which has {source.shape[axis]} "
                "samples; give a shorter --frame, and pad it with -n"
            )
        return frame, in_samples(self.hop) if self.hop else frame - frame // 2

    def _axis_transforms(
        self, source: Description, chosen: list[int], framing: Any
    ) -> tuple[AxisTransform, ...]:
        halved = chosen[-1] if self.real else None
        lengths = self.lengths(source.axes, chosen)
        requests = self.radix.assign(source.axes, tuple(chosen))
        transforms = []
        # The real signal is at one end: its axis goes first, or in an inverse last.
        order = sorted(set(chosen) - {halved}, reverse=True)
        if halved is not None:
            order.insert(len(order) if self.inverse else 0, halved)
        for axis in order:
            name = source.names[axis]
            present = framing[0] if framing else source.shape[axis]
            is_halved_input = axis == halved and self.inverse
            length = lengths.get(axis, 2 * (present - 1) if is_halved_input else present)
            if not present or not length:
                remedy = "give the length with -n" if present else "it needs at least one sample"
                raise ShapeError(f"the transform of axis {name} would have length 0; {remedy}")
            if is_halved_input and axis not in lengths and not source.metadata.is_bare:
                raise missing_length(present)
            request = requests.get(axis)
            plan = None if request is None else requested_plan(request, length, name)
            taken = min(present, length // 2 + 1 if is_halved_input else length)
            scale = self._scale(length)
            is_strided = math.prod(source.shape[axis + 1 :]) > 1
            transforms.append(
                AxisTransform(axis, length, taken, axis == halved, plan, scale, is_strided)
            )
        return tuple(transforms)

    def _scale(self, length: int) -> float:
        if self.norm == "ortho":
            return math.sqrt(1 / length)
        divided = "backward" if self.inverse else "forward"
        return 1 / length if self.norm == divided else 1.0
