"""The public align function."""

from typing import Any

from voxwave.core.blocks import to_host
from voxwave.ops.align.step import Align
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Axes, Lengths

_TABLE = "table of shifts"


def align(
    x: Any,
    *,
    along: int | str | None = None,
    to: Any = "first",
    using: Any = None,
    max_shift: Lengths | None = None,
    shifts: bool = False,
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
    """Shift each frame onto a reference, to a fraction of a sample. What moves in is NaN.

    Args:
        x: A NumPy array, a CUDA array or an ``Array``.
        along: The axis of the frames. By default t, or the first axis of a bare array.
        to: first, previous, mean, or an image.
        using: What to match, as "c=DAPI". By default the mean of all channels.
        max_shift: The largest shift to look for. By default half of each axis.
        shifts: Return the result and a ``Table`` of the shifts, which ``affine`` takes.
        axes: The axes to shift. By default the signal axes.

    The other arguments are those of ``affine``.
    """
    block = None
    if not isinstance(to, str):
        to, block = argument(1, to)
    found: dict[Any, Any] = {}
    result = call(Align, x, locals() | {"shifts": _TABLE if shifts else None}, [block], found)
    if not shifts:
        return result
    table = found[_TABLE]
    table.data = to_host(table.data)
    return result, table
