"""The public peaks function."""

from typing import Any

from voxwave.ops.peaks.step import FindPeaks
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.signatures import Axes, Lengths


def peaks(
    x: Any,
    *,
    height: Any = None,
    prominence: Any = None,
    min_distance: Any = None,
    width: Any = None,
    top: int | None = None,
    dark: bool = False,
    axis: Axes | None = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
) -> Any:
    """Find the peaks of each series, as ``scipy.signal.find_peaks``, and return a ``Table``.

    Args:
        x: A NumPy array, a CUDA array, an ``Array`` or a ``Table``.
        height: The least value of a peak, or a pair of the least and the greatest.
        prominence: The least rise above the higher of its two bases, or a pair.
        min_distance: Of nearer peaks, keep the highest: samples, or a length such as "250ms".
        width: The least width at half the prominence, or a pair: samples, or lengths.
        top: Keep only so many of each series, the highest.
        dark: Find troughs. A lone ``height`` is then their greatest value.
        axis: By default time, or else the only signal axis.

    The other arguments are those of ``smooth``.
    """
    return call(FindPeaks, x, locals())
