"""The options of an inverse, from the spectrum's record or else from a table's frequencies."""

from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from voxwave.core.axes import PerAxis, find_axes
from voxwave.core.columns import FREQUENCY, Column
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.limits import require_memory
from voxwave.core.metadata import Kind
from voxwave.core.spectra import Spectrum, Transformed
from voxwave.core.units import simplest
from voxwave.data.tabulating import name_and_unit
from voxwave.ops.fft.frequencies import bin_numbers, multiples, positions_column, unit_and_norm
from voxwave.ops.fft.options import FftOptions

_Step = TypeVar("_Step", bound=FftOptions)
# In bins, how far a table's rounded frequency may lie from its place.
_TOLERANCE = 0.25


def require_invertible(step: FftOptions, source: Description) -> None:
    """Refuse a spectrum that is known to lack its phases or some of its bins."""
    made = source.metadata.spectrum
    has_pairs = made.has_pairs if made else step.interleaved
    is_spectrum = source.metadata.kind is Kind.SPECTRUM or _frequency_column(source)
    if is_spectrum and source.dtype.kind != "c" and not has_pairs:
        raise DTypeError(
            "the spectrum has no phase, so it cannot be inverted; make it with --spectrum "
            "complex, or take every phase as 0 with calc --expr 'x + 0j'"
        )
    if made and not made.fits(source.shape):
        raise ShapeError(
            "the spectrum has been cut, resampled or rearranged, so it cannot be inverted; keep "
            "all its bins, and set those that you do not want to 0 with calc"
        )


def settled(step: _Step, source: Description) -> tuple[_Step, Description]:
    """Return an inverse with all that its input tells, and the input with a table's record."""
    require_invertible(step, source)
    if source.metadata.spectrum is None and (made := _of_table(step, source)):
        source = source.with_metadata(spectrum=made)
    made = source.metadata.spectrum
    if made is None:
        return step, source
    count = len(source.shape)
    recorded = {count + one.place: one for one in made.axes}
    values = source.axes[: count - made.has_pairs]
    chosen = find_axes(step.axes, values) if step.axes else sorted(recorded)
    if others := [axis for axis in chosen if axis not in recorded]:
        raise ParameterError(
            f"axis {source.names[others[0]]} holds no frequencies; leave --axes out"
        )
    given = step.lengths(values, chosen)
    for axis in chosen:
        _check(step, recorded[axis], given.get(axis), source.names[axis])
    chosen.sort(key=lambda axis: recorded[axis].is_halved)
    parts = [recorded[axis] for axis in chosen]
    is_real = step.real or parts[-1].is_halved
    shifts = {one.is_shifted for one in parts if not one.is_halved}
    norms = {one.norm for one in parts}
    if is_real and len(chosen) < len(recorded):
        raise ParameterError(
            "a real inverse must come after that of the other axes; leave --axes out"
        )
    if len(shifts) > 1 or len(norms) > 1 or sum(one.is_halved for one in parts) > 1:
        raise ParameterError(
            "the axes were transformed with different options; invert them in turn with --axes"
        )
    lengths = PerAxis("n", tuple(one.length for one in parts), tuple(chosen))
    return replace(
        step,
        axes=tuple(chosen),
        n=lengths,
        real=is_real,
        shift=any(shifts),
        norm=parts[0].norm,
        interleaved=step.interleaved or made.has_pairs,
    ), source


def _check(step: FftOptions, made: Transformed, length: int | None, name: str) -> None:
    """Refuse options that contradict the record. A whole spectrum may be a real signal's."""
    for is_wrong, state, option in (
        (
            step.shift and not (made.is_shifted or made.is_halved),
            "starts at frequency 0",
            "--shift",
        ),
        (step.real and made.is_shifted, "is shifted and two-sided", "--real"),
        (step.norm not in ("backward", made.norm), f"was made with --norm {made.norm}", "--norm"),
        (length not in (None, made.length), f"is of {made.length} samples along {name}", "-n"),
    ):
        if is_wrong:
            raise ParameterError(f"the spectrum {state}; leave {option} out")


def _frequency_column(source: Description) -> Column | None:
    own = source.coordinate(0)
    is_named = own and name_and_unit(own.name)[0] == FREQUENCY
    return own if own and is_named and own.values.dtype.kind in "iuf" else None


def _of_table(step: FftOptions, source: Description) -> Spectrum | None:
    """Return the record that frequencies imply. They cannot tell the length of a halved axis."""
    column = _frequency_column(source)
    values = source.axes[: len(source.shape) - (source.dtype.kind != "c")]
    if not column or len(column.values) < 2 or len(values) > 2:
        return None
    if step.axes and find_axes(step.axes, values) != [0]:
        return None
    unit, norm = unit_and_norm(column.name)
    width, is_halved, is_shifted = _layout(column.values.astype(np.float64))
    length = len(column.values)
    if is_halved:
        length = _length_of_half(step, values, length, abs(width), unit or "s")
    period = 1 / simplest(float(width * length))
    require_memory(32 * length, "a table of so many rows")
    times = positions_column(multiples(np.arange(length), period) + 0.0, unit)
    signal = Axis(source.axes[0], times)
    norm = norm or step.norm
    made = Transformed(-len(source.shape), length, is_halved, is_shifted, norm, signal)
    return Spectrum((made,), has_pairs=source.dtype.kind != "c", is_of_table=True)


def _layout(bins: Any) -> tuple[Fraction, bool, bool]:
    """Return the width of a bin, negative for a falling axis, and if they are halved or shifted."""
    count = len(bins)
    for sign in 1, -1:
        for is_halved, is_shifted in (True, False), (False, False), (False, True):
            numbers = bin_numbers(2 * count - 1 if is_halved else count, is_halved, is_shifted)
            # The highest frequency holds the most digits of the width.
            width = sign * np.abs(bins).max() / np.abs(numbers).max()
            errors = np.abs(bins - numbers * width)
            if 0 < abs(width) < np.inf and (errors <= _TOLERANCE * abs(width)).all():
                highest = Fraction(float(np.abs(bins).max()))
                return sign * highest / int(np.abs(numbers).max()), is_halved, is_shifted
    raise ShapeError(
        "the table's frequencies are not all those of one transform, so it cannot be inverted; "
        "keep all its rows, and set those that you do not want to 0 with calc"
    )


def _length_of_half(step: FftOptions, letters: str, bins: int, width: Fraction, unit: str) -> int:
    length = step.lengths(letters, [0]).get(0)
    if length is None and step.period:
        length = round(1 / step.period.to(unit) / width)
    if length is None or length // 2 + 1 < bins:
        raise missing_length(bins)
    return length


def missing_length(bins: int) -> ParameterError:
    even = 2 * (bins - 1)
    return ParameterError(
        f"a real inverse needs the signal's length, which its {bins} bins do not tell; "
        f"give -n {even or 1}" + (f", or -n {even + 1} if it was odd" if even else "")
    )
