"""The public reduce function."""

from collections.abc import Sequence
from typing import Any

from voxwave.ops.reduce.step import Reduce
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Axes, Lengths


def reduce(
    x: Any,
    op: str | Sequence[str] | None = None,
    *,
    axes: Axes | None = None,
    bin: Lengths | None = None,
    window: Lengths | None = None,
    causal: bool = False,
    histogram: int | None = None,
    by: Any = None,
    of: Any = None,
    nan: str | None = None,
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Reduce axes, bins or windows. One statistic gives an array, and several a ``Table``.

    Args:
        x: A NumPy array, a CUDA array, an ``Array`` or a ``Table``.
        op: min, max, sum, mean, std, var, rms, median, count, argmin, argmax, or a percentile such
            as p99.5. Several go between commas, or in a list.
        axes: The axes to reduce. By default, the signal axes.
        bin: Reduce groups of neighbours instead, as in ``{"y": 2, "x": 2}`` or ``"1d"``.
        window: Give the statistic of the window around each sample instead, as in 5 or "7d".
        causal: Let each window end at its sample.
        histogram: Instead of ``op``, count the values in so many bins.
        by: A label image, for a ``Table`` with a row for each object. ``op`` may then also be
            centroid, bbox, size, perimeter, circularity, major, minor, orientation, feret,
            solidity, surface, sphericity or length.
        of: The other way round: ``x`` is the label image, and these are the values.
        nan: propagate; or ignore, which leaves out NaN and Inf.

    The other arguments are those of ``smooth``.
    """
    by, label_block = (None, None) if by is None else argument(1, by)
    of, value_block = (None, None) if of is None else argument(2, of)
    return call(Reduce, x, locals(), [label_block, value_block])
