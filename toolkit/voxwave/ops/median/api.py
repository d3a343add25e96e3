"""The public median function."""

from typing import Any

from voxwave.ops.median.step import Median
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.signatures import Axes, Lengths


def median(
    x: Any,
    size: Lengths,
    *,
    axes: Axes | None = None,
    mode: str = "reflect",
    cval: float = 0.0,
    nan: str = "propagate",
    dtype: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Take the median of each window, as ``scipy.ndimage.median_filter``, in the input's type.

    ``size`` is in samples, or a length, which becomes the nearest odd count. The other arguments
    are those of ``smooth``.
    """
    return call(Median, x, locals())
