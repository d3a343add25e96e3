"""The taps of a band filter: differences of ideal low passes under one Kaiser window."""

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


def band_taps(
    band: str,
    edges: Sequence[Quantity],
    transition: Quantity | None,
    source: Description,
    axis: int,
    warnings: dict[str, str],
) -> Any:
    def in_cycles(given: Quantity) -> float:
        return source.step_in(given, axis) / given.value if given.unit else given.value

    def shown(cycles: float, like: Quantity) -> str:
        if not like.unit:
            return f"{cycles:g} cycles a sample"
        period = Quantity(source.step_in(like, axis) / cycles, like.unit)
        return (
            f"{1 / period.to('s'):g}Hz, a period of {period}"
            if period.measures == "time"
            else f"a period of {period}"
        )

    cuts = sorted(map(in_cycles, edges))
    if cuts[-1] >= 0.5 * (1 - 1e-12):
        raise ParameterError(
            f"an edge must lie below the Nyquist frequency, which is "
            f"{shown(0.5, max(edges, key=in_cycles))}"
        )
    widest = min(2 * cuts[0], 1 - 2 * cuts[-1], *np.diff(cuts))
    if not widest:
        raise ParameterError("the two edges of a band must differ")
    width = cuts[0] / 5 if transition is None else in_cycles(transition)
    if transition and width > widest * (1 + 1e-9):
        warnings["transition"] = (
            f"the band allows a transition of at most {shown(widest, transition)}, which is used"
        )
    radius, beta = kaiser_shape(min(width, widest), _DECIBELS)
    if 2 * radius > MOST_TAPS:
        raise ParameterError(
            f"this filter needs more than {MOST_TAPS} taps; widen --transition, or first lower the "
            f"rate with interp --method sinc"
        )
    offsets = np.arange(-math.ceil(radius), math.ceil(radius) + 1)
    if len(offsets) > source.shape[axis]:
        warnings["long"] = (
            f"the filter has {len(offsets)} taps and the axis only {source.shape[axis]} samples, "
            f"so --mode shapes the result; a wider --transition shortens it"
        )
    window = np.kaiser(len(offsets), beta)
    tapered = [np.sinc(2 * cut * offsets) * window for cut in cuts]
    lows = [taps / taps.sum() for taps in tapered]
    passed = lows[1] - lows[0] if len(lows) > 1 else lows[0]
    return passed if band in ("lowpass", "bandpass") else (offsets == 0) - passed
