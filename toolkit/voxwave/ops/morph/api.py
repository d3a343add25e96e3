"""The public median and morph functions."""

from typing import Any

from voxwave.ops.calling import call
from voxwave.ops.filters.api import Axes, Lengths
from voxwave.ops.morph.step import median_step, morph_step


def median(
    x: Any,
    size: Lengths,
    *,
    axes: Axes | None = None,
    mode: str = "reflect",
    cval: float = 0.0,
    dtype: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """The median of each window, as ``scipy.ndimage.median_filter``, in the input's type.

    ``size`` is in samples, or a length, which becomes the nearest odd count. The other arguments
    are those of ``smooth``.
    """
    options = {"size": size, "axes": axes, "mode": mode, "cval": cval}
    return call(median_step, options, x, out, dtype, layout, spacing)


def morph(
    x: Any,
    op: str,
    size: Lengths,
    *,
    shape: str = "box",
    axes: Axes | None = None,
    mode: str = "reflect",
    cval: float = 0.0,
    dtype: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """erode, dilate, open, close, tophat or blackhat, with a box or a ball.

    They equal SciPy's grey morphology. The other arguments are those of ``median``.
    """
    options = {"op": op, "shape": shape, "size": size, "axes": axes, "mode": mode, "cval": cval}
    return call(morph_step, options, x, out, dtype, layout, spacing)
