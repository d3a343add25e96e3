"""The fft step: its parameters, and how they become a transform of one input."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.axes import AxisKey, PerAxis, chosen_axes, find_axes, parse_axes
from voxwave.core.choices import (
    AVERAGES,
    NORMS,
    SPECTRA,
    STORAGES,
    TRENDS,
    check_choice,
    precision_name,
)
from voxwave.core.description import Description
from voxwave.core.dtypes import DType, bfloat16, real_type
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.limits import LONGEST_TRANSFORM
from voxwave.core.passes import InTurn
from voxwave.core.step import BoundStep, Step
from voxwave.core.units import Quantity, parse_interval, parse_quantity, whole_number
from voxwave.ops.fft.averages import Averaged
from voxwave.ops.fft.bound import BoundFft
from voxwave.ops.fft.calibration import UNCALIBRATED, Calibration
from voxwave.ops.fft.frequencies import rate_along
from voxwave.ops.fft.inverting import missing_length, settled
from voxwave.ops.fft.recipes import steps_of
from voxwave.ops.fft.result import (
    TableRequest,
    describe_signal,
    describe_spectrum,
    with_pairs,
    without_pairs,
)
from voxwave.ops.shared.fourier.radices import RadixRequest, parse_radix, requested_plan
from voxwave.ops.shared.fourier.tapering import check_window
from voxwave.ops.shared.fourier.transform import AxisTransform, Transform


def fft_step(
    *,
    axes: Any,
    n: Any,
    radix: Any,
    frame: Any,
    hop: Any,
    rate: Any,
    storage: Any,
    precision: Any,
    detrend: bool,
    trend: str | None,
    frequency_unit: str | None,
    **plain: Any,
) -> "Fft":
    return Fft(
        axes=parse_axes(axes),
        n=None if n is None else PerAxis.parse("n", n, partial(_count, "n")),
        radix=parse_radix(radix),
        frame=None if frame is None else _span("frame", frame),
        hop=None if hop is None else _span("hop", hop),
        period=None if rate is None else _period(rate),
        storage=None if storage is None else getattr(storage, "__name__", str(storage)),
        precision=precision_name(precision),
        trend=trend or ("mean" if detrend else None),
        frequency_unit=None if frequency_unit is None else _unit(frequency_unit),
        **plain,
    )


def _count(name: str, given: Any) -> int:
    if (count := whole_number(given, 1, LONGEST_TRANSFORM)) is None:
        raise ParameterError(
            f"{name} must be a whole number from 1 to {LONGEST_TRANSFORM}, not {given!r}"
        )
    return count


def _span(name: str, given: Any) -> Quantity:
    span = parse_interval(given)
    if not span.unit:
        return Quantity(_count(name, given))
    if not 0 < span.value < math.inf:
        raise ParameterError(f"{name} must be positive and finite, not {span}")
    return span


def _unit(given: str) -> str:
    spelling = str(given).removeprefix("1/")
    return "s" if spelling.lower() == "hz" else parse_quantity((1, spelling or "?")).unit


def _period(rate: Any) -> Quantity:
    period = parse_interval(rate if str(rate).lower().endswith("hz") else f"{rate}Hz")
    if not 0 < period.value < math.inf:
        raise ParameterError(f"rate must be positive and finite, not {rate}")
    return period


@dataclass(frozen=True, kw_only=True)
class Fft(Step):
    axes: tuple[AxisKey, ...] | None
    inverse: bool
    real: bool
    n: PerAxis[int] | None
    norm: str
    spectrum: str
    shift: bool
    window: str | None
    trend: str | None
    average: str | None
    radial: bool
    frequency_unit: str | None
    frame: Quantity | None
    hop: Quantity | None
    #: 1 / ``--rate``.
    period: Quantity | None
    interleaved: bool
    storage: str | None
    radix: PerAxis[RadixRequest]
    precision: str | None
    #: Whether a bfloat16 result is handed on as float32, which files and other steps can hold.
    widens: bool = False
    #: Whether its output is a text table.
    is_table: bool = False
    mixes_values = True

    def __post_init__(self) -> None:
        check_choice("norm", self.norm, NORMS)
        check_choice("spectrum", self.spectrum, SPECTRA)
        if self.window is not None:
            check_window(self.window)
        for name, value, choices in (
            ("trend", self.trend, TRENDS),
            ("average", self.average, AVERAGES),
        ):
            if value is not None:
                check_choice(name, value, choices)
        is_summary = self.average or self.radial
        is_calibrated = self.spectrum in UNCALIBRATED
        if self.storage is not None:
            check_choice("storage", self.storage, STORAGES)
        for is_wrong, message in (
            (self.axes == (), "fft needs at least one axis"),
            (self.hop and not self.frame, "--hop needs --frame"),
            (self.storage and not self.interleaved, "--storage needs --interleaved"),
            (self.storage and self.precision == "float64", "--storage computes in float32 only"),
            (
                self.inverse and (self.trend or (self.window and not self.frame)),
                "--detrend prepares a signal, so --inverse cannot take it, nor --window without "
                "--frame",
            ),
            (
                self.inverse and (is_summary or is_calibrated),
                "--inverse takes neither --average, --radial, psd nor amplitude",
            ),
            (self.average and not self.frame, "--average needs --frame"),
            (self.radial and self.frame, "--radial cannot go with --frame"),
            (is_summary and self.spectrum == "phase", "phases cannot be averaged"),
            (
                (is_summary or is_calibrated) and self.interleaved,
                "--interleaved takes neither --average, --radial, psd nor amplitude",
            ),
            (
                is_calibrated and self.norm not in ("backward", "none"),
                "psd and amplitude have their own scale, so they take no --norm",
            ),
        ):
            if is_wrong:
                raise ParameterError(message)

    @property
    def gives_rows(self) -> bool:  # type: ignore[override]
        return self.radial

    def written_as(self, is_table: bool | None) -> "Fft":
        return replace(self, is_table=bool(is_table))

    def chosen(self, source: Description) -> list[int]:
        if self.axes:
            return find_axes(self.axes, source.axes)
        if self.n and not self.n.is_for_all:
            return chosen_axes(None, source.axes)
        return source.signal_axes(None)

    def lengths(self, letters: str, chosen: list[int]) -> dict[int, int]:
        """Return the length that ``-n`` gives each axis, if it gives one."""
        if not self.n:
            return {}
        lengths = self.n.assign(letters, tuple(chosen))
        if self.n.keys:
            return lengths
        if self.inverse and self.real and self.n.is_for_all:
            return {chosen[-1]: self.n.values[0]}  # the other axes of a spectrum are whole
        # As in NumPy, a list goes with the axes as they were named.
        return dict(zip(chosen, lengths.values(), strict=True))

    def with_rate(self, source: Description, chosen: list[int]) -> Description:
        return source.with_spacing(dict.fromkeys(chosen, self.period)) if self.period else source

    def bind(self, source: Description, *others: Description) -> BoundStep:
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
        notes: dict[str, str] = {}
        framing = self._framing(values, chosen)
        transform = Transform(
            self._axis_transforms(values, chosen, framing),
            self.inverse,
            real,
            self._storage_type(real),
            UNCALIBRATED.get(self.spectrum, self.spectrum),
            self.shift,
            self.window,
            self.trend is not None,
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
            wish = TableRequest(self.spectrum, self.frequency_unit, self.is_table)
            output = describe_spectrum(values, transform, self.norm, wish)
        output = replace(with_pairs(output) if gives_pairs else output, dtype=dtype)
        if 0 in chosen and values.metadata.table:
            notes |= values.metadata.table.dropped_text("the rows are transformed")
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
            notes,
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
        wishes = self.radix.assign(source.axes, tuple(chosen))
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
            wish = wishes.get(axis)
            plan = None if wish is None else requested_plan(wish, length, name)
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
