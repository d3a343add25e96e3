"""The step of an even clock whose times were written with too few digits."""

import math
from typing import Any

import numpy as np

# Fewer rows may look rounded by chance.
_FEWEST_ROWS = 16
# In last digits. With a shorter step, a missing row would pass for rounding.
_SHORTEST_STEP = 1.5
# In last digits, for the noise of floats.
_SLACK = 0.01


def step_before_rounding(offsets: Any, second: float, coarsest: float) -> float | None:
    """Return the step of an even grid that rounds to these offsets, if there is one.

    ``second`` is a second in their unit, and ``coarsest`` the most that a last digit may be worth.
    """
    if len(offsets) < _FEWEST_ROWS or not np.isfinite(offsets).all():
        return None
    steps = np.diff(offsets)
    if not (spread := float(np.ptp(steps))):
        return None
    # Rounding leaves steps of two lengths, which differ by the last digit.
    digit = 10.0 ** round(math.log10(spread))
    if abs(spread / digit - 1) > _SLACK or digit > coarsest:
        return None
    counts = steps / digit
    if abs(counts.mean()) < _SHORTEST_STEP or abs(counts - np.rint(counts)).max() > _SLACK:
        return None
    rows = np.arange(len(offsets)) - (len(offsets) - 1) / 2
    fitted = float((rows * offsets).sum() / (rows * rows).sum())
    # Most recorders run at a whole number of hertz.
    rate = round(second / fitted)
    if rate and np.ptp(offsets - rows * second / rate) <= digit * (1 + _SLACK):
        return second / rate
    return fitted if abs(offsets - offsets.mean() - rows * fitted).max() <= 0.8 * digit else None
