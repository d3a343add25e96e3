"""The options of fft, and what follows from them alone."""

import math
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from voxwave.core.axes import PerAxis, chosen_axes, find_axes
from voxwave.core.choices import (
    AVERAGES,
    CROSS_SPECTRA,
    NORMS,
    SPECTRA,
    STORAGES,
    TRENDS,
)
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.inputs import Operand
from voxwave.core.limits import LONGEST_TRANSFORM
from voxwave.core.step import Pairing
from voxwave.core.units import Quantity, parse_interval, parse_quantity, whole_number
from voxwave.ops.fft.calibration import UNCALIBRATED
from voxwave.ops.shared.fourier.radices import RadixRequest, parse_radix
from voxwave.ops.shared.fourier.tapering import check_window
from voxwave.ops.shared.options import (
    AxisKeys,
    Flag,
    Precision,
    StepWithOptions,
    one_of,
    per_axis,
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
        return Quantity(_count(name, given.value if isinstance(given, Quantity) else given))
    if not 0 < span.value < math.inf:
        raise ParameterError(f"{name} must be positive and finite, not {span}")
    return span


def _unit(_: str, given: Any) -> str:
    spelling = str(given).removeprefix("1/")
    return "s" if spelling.lower() == "hz" else parse_quantity((1, spelling or "?")).unit


def _rate(name: str, given: Any) -> str:
    text = str(given) if str(given).lower().endswith("hz") else f"{given}Hz"
    if not 0 < parse_interval(text).value < math.inf:
        raise ParameterError(f"{name} must be positive and finite, not {given}")
    return text


def _norm(name: str, given: Any) -> Any:
    return one_of(NORMS)(name, "backward" if given is None else given)  # as in NumPy


def _window(_: str, given: Any) -> Any:
    check_window(given)
    return given


def _storage(name: str, given: Any) -> Any:
    return one_of(STORAGES)(name, getattr(given, "__name__", str(given)))


def _radix(_: str, given: Any) -> PerAxis[RadixRequest]:
    return given if isinstance(given, PerAxis) else parse_radix(given)


@dataclass(frozen=True, kw_only=True)
class FftOptions(StepWithOptions):
    """The fft step but for its binding, so that the modules which help with that can name it."""

    axes: AxisKeys | None
    inverse: Flag
    real: Flag
    n: Annotated[PerAxis[int], per_axis(_count)] | None
    norm: Annotated[str, _norm]
    spectrum: Annotated[str, one_of(SPECTRA)]
    shift: Flag
    window: Annotated[str, _window] | None
    detrend: Flag
    trend: Annotated[str, one_of(TRENDS)] | None
    average: Annotated[str, one_of(AVERAGES)] | None
    radial: Flag
    frequency_unit: Annotated[str, _unit] | None
    frame: Annotated[Quantity, _span] | None
    hop: Annotated[Quantity, _span] | None
    #: It ends in its unit, as in 48kHz.
    rate: Annotated[str, _rate] | None
    interleaved: Flag
    storage: Annotated[str, _storage] | None
    radix: Annotated[PerAxis[RadixRequest], _radix]
    precision: Precision | None
    #: A channel's name or number, or another array.
    reference: Operand | str | int | None = None
    #: Whether a bfloat16 result is handed on as float32, which files and other steps can hold.
    widens: bool = False
    #: Whether its output is a text table.
    is_table: bool = False
    mixes_values = True

    def check(self) -> None:
        is_summary = self.average or self.radial
        is_calibrated = self.spectrum in UNCALIBRATED
        is_cross = self.spectrum in CROSS_SPECTRA
        has_frames = self.frame or is_cross
        for is_wrong, message in (
            (self.axes == (), "fft needs at least one axis"),
            (
                is_cross != (self.reference is not None),
                "--reference goes with --spectrum csd, coherence or transfer, and those need it",
            ),
            (
                is_cross and (self.inverse or self.interleaved or self.average == "median"),
                "--reference takes neither --inverse, --interleaved nor --average median",
            ),
            (is_cross and self.norm != "backward", "--reference takes no --norm"),
            (self.hop and not has_frames, "--hop needs --frame"),
            (self.storage and not self.interleaved, "--storage needs --interleaved"),
            (self.storage and self.precision == "float64", "--storage computes in float32 only"),
            (
                self.inverse and (self.removed_trend or (self.window and not self.frame)),
                "--detrend prepares a signal, so --inverse cannot take it, nor --window without "
                "--frame",
            ),
            (
                self.inverse and (is_summary or is_calibrated),
                "--inverse takes neither --average, --radial, psd nor amplitude",
            ),
            (self.average and not has_frames, "--average needs --frame"),
            (self.radial and has_frames, "--radial cannot go with --frame or --reference"),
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
    def operands(self) -> list[Operand]:
        return [self.reference] if isinstance(self.reference, Operand) else []

    def pairing(self, operand: int) -> Pairing:
        return Pairing.ALL

    @property
    def gives_rows(self) -> bool:
        return self.radial

    @property
    def removed_trend(self) -> str | None:
        if self.trend == "none":
            return None
        return self.trend or ("mean" if self.detrend else None)

    @property
    def period(self) -> Quantity | None:
        """This is the time between samples that ``--rate`` gives."""
        return None if self.rate is None else parse_interval(self.rate)

    def written_as(self, is_table: bool | None) -> Self:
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
