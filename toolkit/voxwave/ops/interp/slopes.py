"""The slopes at the knots of the two cubic methods, on the CPU. slopes.cu does the same.

Arrays are (series, knots). ``widths`` may have one row for all series. ``last`` is the index of
each one's last piece, as a column.
"""

from typing import Any

import numpy as np

from voxwave.ops.interp.rule import SPLINE_REACH


def pchip_slopes(widths: Any, y: Any, last: Any) -> Any:
    """Fritsch and Butland's weighted harmonic mean, with Moler's three-point ends."""
    rises = np.diff(y) / widths
    before = rises[:, :-1]
    after = rises[:, 1:]
    left = 2 * widths[:, 1:] + widths[:, :-1]
    right = widths[:, 1:] + 2 * widths[:, :-1]
    slopes = np.empty_like(y)
    turns = np.sign(before) * np.sign(after) <= 0
    slopes[:, 1:-1] = np.where(turns, 0, (left + right) / (left / before + right / after))
    for knot, (near, rise), (far, next_rise) in _ends(widths, rises, last):
        slope = ((2 * near + far) * rise - near * next_rise) / (near + far)
        overshoots = (np.sign(rise) != np.sign(next_rise)) & (abs(slope) > 3 * abs(rise))
        slope = np.where(overshoots, 3 * rise, slope)
        slope = np.where(np.sign(slope) * np.sign(rise) <= 0, 0, slope)
        np.put_along_axis(slopes, knot, np.where(last == 0, rise, slope), 1)
    return slopes


def spline_slopes(widths: Any, y: Any, last: Any) -> Any:
    """Not-a-knot. With three knots that is their parabola, and with two their line."""
    from scipy.linalg.lapack import dgtsv  # slow to import

    knots = y.shape[1]
    unused = np.arange(knots) > last + 1
    bad = ~np.isfinite(y) & ~unused
    rises = np.diff(np.where(bad, 0, y) if bad.any() else y) / widths
    lower, diagonal, upper = (np.zeros((len(widths), knots)) for _ in range(3))
    lower[:, 1:-1] = widths[:, 1:]
    upper[:, 1:-1] = widths[:, :-1]
    diagonal[:, 1:-1] = 2 * (widths[:, :-1] + widths[:, 1:])
    right = np.zeros_like(y)
    right[:, 1:-1] = 3 * (widths[:, 1:] * rises[:, :-1] + widths[:, :-1] * rises[:, 1:])
    sides = (upper, lower), (lower, upper)
    for (knot, (near, rise), (far, next_rise)), (inward, outward) in zip(
        _ends(widths, rises, last), sides, strict=True
    ):
        span = near + far
        value = ((near + 2 * span) * far * rise + near * near * next_rise) / span
        np.put_along_axis(right, knot, np.where(last > 1, value, (last + 1) * rise), 1)
        np.put_along_axis(diagonal, knot, np.where(last > 1, far, 1), 1)
        np.put_along_axis(inward, knot, np.where(last > 1, span, last), 1)
        np.put_along_axis(outward, knot, 0, 1)
    unused = unused | (last < 0)
    for array, neutral in (lower, 0), (diagonal, 1), (upper, 0), (right, 0):
        np.copyto(array, neutral, where=unused)
    # Series with knots of their own are solved as one long system, which falls apart into them.
    columns = right.reshape(-1, diagonal.size).T
    solved = dgtsv(lower.ravel()[1:], diagonal.ravel(), upper.ravel()[:-1], columns, 1, 1, 1, 1)[3]
    slopes = solved.T.reshape(y.shape)
    if bad.any():
        seen = np.pad(np.cumsum(bad, axis=1), ((0, 0), (SPLINE_REACH + 1, 0)))
        ahead = np.minimum(np.arange(knots) + SPLINE_REACH, knots - 1) + SPLINE_REACH + 1
        slopes[seen[:, ahead] > seen[:, :knots]] = np.nan
    return slopes


def _ends(widths: Any, rises: Any, last: Any) -> list[tuple[Any, Any, Any]]:
    """For each end: its knot, and the width and rise of the two pieces next to it."""

    def piece(index: Any) -> tuple[Any, Any]:
        index = np.clip(index, 0, widths.shape[1] - 1)
        return np.take_along_axis(widths, index, 1), np.take_along_axis(rises, index, 1)

    first = np.zeros_like(last)
    return [
        (first, piece(first), piece(first + 1)),
        (np.maximum(last + 1, 0), piece(last), piece(last - 1)),
    ]
