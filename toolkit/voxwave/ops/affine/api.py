"""The public affine function."""

from typing import Any

from voxwave.core.blocks import to_host
from voxwave.ops.affine.step import Affine
from voxwave.ops.affine.tables import Numbers
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Axes, Lengths


def affine(
    x: Any,
    *,
    shift: Lengths | None = None,
    rotate: float | str | None = None,
    flip: Axes | None = None,
    pad: Any = None,
    deskew: Any = None,
    matrix: Any = None,
    shifts: Any = None,
    fit: bool = False,
    axes: Axes | None = None,
    method: str | None = None,
    mode: str = "constant",
    cval: float | None = None,
    dtype: Any = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Move an image in one resampling, as ``scipy.ndimage.affine_transform`` does.

    The order is shifts, deskew, matrix, flip, rotate, shift, fit and pad.

    Args:
        x: A NumPy array, a CUDA array or an ``Array``.
        shift: How far to move it towards higher indices, as ``{"y": 1.5, "x": "2um"}``.
        rotate: Degrees anticlockwise about the centre, in y and x or in the plane of ``axes``.
        flip: The axes to reverse.
        pad: What to add at both ends, or at each: ``{"y": 10, "x": (0, 5)}``.
        deskew: The degrees between a light sheet and the coverslip, along which z was scanned.
        matrix: It takes the result's indices to the input's, and may have an offset column.
        shifts: The ``Table`` that ``align`` gives.
        fit: Resize the result to hold all of the image.
        method: nearest, linear or cubic. By default linear, or nearest for labels and masks.
        mode: What lies outside: constant, reflect, mirror, nearest or wrap.
        cval: That constant. By default 0, or NaN with ``shifts`` or declared missing values.

    The other arguments are those of ``smooth``.
    """
    matrix = _numbers("matrix", matrix)
    shifts = _numbers("shifts", shifts)
    return call(Affine, x, locals())


def _numbers(name: str, given: Any) -> Numbers | None:
    if given is None:
        return None
    own, block = argument(1, given)
    return Numbers.of(name, to_host(block), own.description)
