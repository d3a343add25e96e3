"""The public median and morph functions."""

from typing import Any

from voxwave.ops.morph.step import morph_step
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.signatures import Axes, Lengths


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
