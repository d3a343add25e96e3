"""The coordinate of a spectrum as a table: written by a transform, and read by its inverse."""

import math
import re
from fractions import Fraction
from typing import Any

import numpy as np

from voxwave.core.columns import FREQUENCY, Column
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.units import Quantity, canonical_unit, simplest
from voxwave.data.tabulating import name_and_unit
from voxwave.ops.fft.transform import AxisTransform


def sample_rate(source: Description) -> Fraction:
    """Of the first axis: in Hz where it is known in time, or else per unit of the coordinate."""
    coordinate, spacing = source.coordinate(0), source.spacing[0]
    own = coordinate.spacing if coordinate else None
    is_overruled = spacing and not (
        own and own.unit == spacing.unit and math.isclose(own.value, spacing.value)
    )
    if coordinate and not is_overruled:
        return own_rate(coordinate)
    if spacing is None:
        return Fraction(1)
    return simplest(1 / (spacing.to("s") if spacing.measures == "time" else spacing.value))


def rate_along(source: Description, axis: int, unit: str | None) -> Fraction:
    """Samples in a ``unit``; without one, as ``sample_rate`` counts them."""
    if unit is None and not axis:
        return sample_rate(source)
    step = source.distance(axis)
    if unit is None:
        return (
            simplest(1 / (step.to("s") if step.measures == "time" else step.value))
            if step
            else Fraction(1)
        )
    if step is None:
        raise ParameterError(
            f"--frequency-unit needs the spacing of axis {source.names[axis]}, which is unknown; "
            f"give --spacing or --rate"
        )
    return simplest(Quantity(1, unit).to(step.unit)) / simplest(step.value)


def frequency_name(unit: str | None) -> str:
    return FREQUENCY if unit is None else f"{FREQUENCY} ({'Hz' if unit == 's' else f'1/{unit}'})"


def named_unit(source: Description) -> str | None:
    """The reverse, for the coordinate of a spectrum."""
    match = (own := source.coordinate(0)) and re.fullmatch(r".*\(1/(.+)\)", own.name)
    return canonical_unit(match[1]) if match else None


def own_rate(coordinate: Column) -> Fraction:
    return simplest(1 / abs(coordinate.usual_step or 1))


def frequencies(one: AxisTransform, rate: Fraction, shifts: bool) -> Any:
    bins = np.arange(one.bins)
    if not one.is_real:
        bins -= one.length // 2
        bins = bins if shifts else np.fft.ifftshift(bins)
    return multiples(bins, rate / one.length)


def multiples(counts: Any, step: Fraction) -> Any:
    """Dividing last gives the float nearest to each, so that 3 × 0.1 is spelled 0.3."""
    if max(step.numerator, step.denominator) > 2**53:
        return counts * float(step)
    return counts * float(step.numerator) / float(step.denominator)


def _bins(source: Description) -> Any:
    coordinate = source.coordinate(0)
    is_spectrum = (
        coordinate and name_and_unit(coordinate.name)[0] == FREQUENCY and not coordinate.holds_times
    )
    return coordinate.values if coordinate and is_spectrum else None


def check_spectrum_table(
    source: Description, is_halved: bool, shifts: bool, notes: dict[str, str]
) -> bool:
    """Refuse options that a table's frequencies contradict. True if it has both signs."""
    bins = _bins(source)
    if bins is None or len(bins) < 2:
        return False
    is_whole, is_shifted = bool((bins < 0).any()), bool(bins[0] < 0)
    for is_wrong, state, remedy in (
        (not is_whole and not is_halved, "has no negative frequencies", "add --real"),
        (is_shifted and is_halved, "is shifted and two-sided", "give --shift without --real"),
        (is_shifted and not shifts, "starts below frequency 0", "add --shift"),
        (shifts and not is_shifted and not is_halved, "starts at frequency 0", "leave --shift out"),
    ):
        if is_wrong:
            raise ParameterError(f"the table {state}; {remedy}")
    if source.dtype.kind != "c" and source.shape[1:] != (2,):
        notes["phase"] = (
            "the table has no pairs of real and imag columns, so every phase is taken as 0"
        )
    return is_whole


def restored_rate(source: Description, length: int) -> Fraction:
    """The sample rate of the signal that has this spectrum, given its length."""
    bins = _bins(source)
    if source.spacing[0] or not source.coordinate(0):
        return sample_rate(source)
    if bins is None:
        return length / sample_rate(source)
    sizes = np.abs(bins[np.isfinite(bins) & (bins != 0)]).astype(np.float64)
    if not len(sizes):
        return Fraction(1)
    # The highest frequency holds the most digits of the step.
    return simplest(float(sizes.max() * length / round(sizes.max() / sizes.min())))
