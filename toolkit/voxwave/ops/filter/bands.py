"""The taps of a band filter: differences of ideal low passes under Kaiser windows."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.units import Quantity, parse_interval
from voxwave.ops.shared.kaiser import kaiser_shape

# 80 dB are promised. The ripples of two edges, and of their mirror images, may add up.
_DECIBELS = 94
MOST_TAPS = 2**25


def parse_frequency(name: str, given: Any) -> Quantity:
    """Return a frequency as its period, or a bare number as cycles a sample."""
    found = parse_interval(given)
    if not 0 < found.value < math.inf:
        raise ParameterError(f"{name} must be positive and finite, not {given}")
    return found


def edges_in_cycles(edges: Sequence[Quantity], source: Description, axis: int) -> list[float]:
    """Return the edges in cycles a sample, in their given order."""
    cuts = [_in_cycles(one, source, axis) for one in edges]
    if max(cuts) >= 0.5 * (1 - 1e-12):
        nyquist = _shown(0.5, edges[int(np.argmax(cuts))], source, axis)
        raise ParameterError(f"an edge must lie below the Nyquist frequency, which is {nyquist}")
    if len(set(cuts)) < len(cuts):
        raise ParameterError("the two edges of a band must differ")
    return cuts


def band_taps(
    band: str,
    edges: Sequence[Quantity],
    transitions: Sequence[Quantity] | None,
    source: Description,
    axis: int,
    warnings: dict[str, str],
) -> Any:
    """``transitions`` has one width for all edges, or one for each."""
    cuts = np.array(edges_in_cycles(edges, source, axis))
    wanted = [_in_cycles(one, source, axis) for one in transitions or ()] or [cuts.min() / 5]
    widths = np.minimum(wanted, np.minimum(2 * cuts, 1 - 2 * cuts))
    if len(wanted) == 1:
        widths[:] = widths.min()
    if len(cuts) > 1:  # each transition reaches half-way into the band
        widths *= min(np.ptp(cuts) / widths.mean(), 1)
    for given, asked, width in zip(transitions or (), wanted, widths, strict=False):
        if asked > width * (1 + 1e-9):
            widest = _shown(width, given, source, axis)
            warnings["transition"] = (
                f"the band allows a transition of at most {widest}, which is used"
            )
    radius = math.ceil(kaiser_shape(widths.min(), _DECIBELS)[0])
    if 2 * radius > MOST_TAPS:
        raise ParameterError(
            f"this filter needs more than {MOST_TAPS} taps; widen --transition, or first lower the "
            f"rate with interp --method sinc"
        )
    if 2 * radius + 1 > source.shape[axis]:
        warnings["long"] = (
            f"the filter has {2 * radius + 1} taps and the axis only {source.shape[axis]} samples, "
            f"so --mode shapes the result; a wider --transition shortens it"
        )
    lows = [_low_pass(*edge, radius) for edge in sorted(zip(cuts, widths, strict=True))]
    passed = lows[1] - lows[0] if len(lows) > 1 else lows[0]
    if band in ("lowpass", "bandpass"):
        return passed
    return (np.arange(len(passed)) == radius) - passed


def _low_pass(cut: float, width: float, padded_radius: int) -> Any:
    reach, beta = kaiser_shape(width, _DECIBELS)
    radius = math.ceil(reach)
    taps = np.sinc(2 * cut * np.arange(-radius, radius + 1)) * np.kaiser(2 * radius + 1, beta)
    return np.pad(taps / taps.sum(), padded_radius - radius)


def _in_cycles(given: Quantity, source: Description, axis: int) -> float:
    return source.step_in(given, axis) / given.value if given.unit else given.value


def _shown(cycles: float, like: Quantity, source: Description, axis: int) -> str:
    if not like.unit:
        return f"{cycles:g} cycles a sample"
    period = Quantity(source.step_in(like, axis) / cycles, like.unit)
    if period.measures == "time":
        return f"{1 / period.to('s'):g}Hz, a period of {period}"
    return f"a period of {period}"
