"""The frequencies of a spectrum's bins, and their unit."""

from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.columns import FREQUENCY, Column
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.units import Quantity, canonical_unit, simplest
from voxwave.ops.shared.fourier.transform import AxisTransform, Transform

SCALING_NORMS = ("ortho", "forward")


class Rate(NamedTuple):
    """So many samples in one unit, which is empty if it is unknown."""

    samples: Fraction
    unit: str


def rate_along(source: Description, axis: int, unit: str | None) -> Rate:
    """Return it in ``unit``, or else in that of a listed coordinate; other time is in seconds."""
    step = source.distance(axis)
    listed = source.coordinate(axis)
    if unit is not None:
        if step is None:
            raise ParameterError(
                f"--frequency-unit needs the spacing of axis {source.names[axis]}, which is "
                "unknown; give --spacing or --rate"
            )
        return Rate(simplest(Quantity(1, unit).to(step.unit)) / simplest(step.value), unit)
    if listed and not listed.assumed_step:
        unit = "s" if listed.holds_times else listed.unit
        return Rate(simplest(1 / abs(listed.usual_step or 1)), unit)
    if step is None:
        return Rate(Fraction(1), "")
    unit = "s" if step.measures == "time" else step.unit
    return Rate(simplest(1 / step.to(unit)), unit)


def signed_rate(source: Description, job: Transform, axis: int, unit: str | None) -> Rate:
    """Return the rate, negative along a falling axis, whose bins stand for the opposite signs.

    The magnitudes of a real signal along one axis are the same for both, so there it is positive.
    """
    rate = rate_along(source, axis, unit)
    is_real = job.axes[0].is_real or source.dtype.kind != "c"
    is_symmetric = is_real and len(job.axes) == 1 and job.spectrum not in ("complex", "phase")
    direction = 1 if is_symmetric else source.dimensions[axis].direction
    return Rate(rate.samples * direction, rate.unit)


def frequency_column(values: Any, unit: str, is_asked_for: bool, norm: str = "") -> Column:
    """Return a table's column. Hz is named only if the user asked for it.

    A table has no other place for a norm that has scaled the values, which its inverse must know.
    """
    is_plain = not unit or (unit == "s" and not is_asked_for)
    words = [] if is_plain else [frequency_unit(unit)]
    words += [norm] if norm in SCALING_NORMS else []
    name = f"{FREQUENCY} ({' '.join(words)})" if words else FREQUENCY
    return Column(name, values, attributes=(("units", frequency_unit(unit)),) if unit else ())


def unit_and_norm(name: str) -> tuple[str, str]:
    """Return what the name of such a column says; each is empty if it does not."""
    words = name.partition("(")[2].rstrip(") ").split()
    units = (
        "s" if word == "Hz" else canonical_unit(word[2:])
        for word in words
        if word == "Hz" or word.startswith("1/")
    )
    return next(units, None) or "", next((word for word in words if word in SCALING_NORMS), "")


def positions_column(values: Any, unit: str) -> Column:
    """Return a table's column of times or places."""
    if not unit:
        return Column("time", values)
    name = "time" if Quantity(1, unit).measures == "time" else "x"
    return Column(f"{name} ({unit})", values, unit=unit)


def frequency_unit(unit: str) -> str:
    return "Hz" if unit == "s" else f"1/{unit}"


def bin_numbers(length: int, is_halved: bool, is_shifted: bool) -> Any:
    """Return the cycles that each bin makes over the whole transform."""
    if is_halved:
        return np.arange(length // 2 + 1)
    numbers = np.arange(length) - length // 2
    return numbers if is_shifted else np.fft.ifftshift(numbers)


def frequencies(one: AxisTransform, rate: Rate, shifts: bool) -> Any:
    # Adding 0 turns the -0.0 of a falling axis into 0.0.
    return multiples(bin_numbers(one.length, one.is_real, shifts), rate.samples / one.length) + 0.0


def multiples(counts: Any, step: Fraction) -> Any:
    """Dividing last gives the float nearest to each, so that 3 × 0.1 is spelled 0.3."""
    if max(abs(step.numerator), step.denominator) > 2**53:
        return counts * float(step)
    return counts * float(step.numerator) / float(step.denominator)
