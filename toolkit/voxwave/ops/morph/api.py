"""The public morph function."""

from typing import Any

from voxwave.ops.morph.step import Morph
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.signatures import Axes, Lengths


def morph(
    x: Any,
    op: str,
    size: Lengths | None = None,
    *,
    distance: float | str | None = None,
    shape: str = "box",
    axes: Axes | None = None,
    mode: str = "reflect",
    cval: float = 0.0,
    dtype: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Apply erode, dilate, open, close, tophat or blackhat, with a box or a ball.

    They equal SciPy's grey morphology. The ops distance, expand, ring and skeleton take a mask or
    labels, and no ``size``. ``distance`` is how far expand and ring reach, as 5 or "2um".
    The other arguments are those of ``median``.
    """
    return call(Morph, x, locals())
