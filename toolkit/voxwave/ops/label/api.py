"""The public label function."""

from typing import Any

from voxwave.ops.label.step import Label
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.signatures import Axes, Lengths


def label(
    x: Any,
    *,
    connectivity: int = 1,
    min_size: int = 1,
    clear_border: bool = False,
    axes: Axes | None = None,
    dtype: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
    out: Any = None,
) -> Any:
    """Number the objects of a mask from 1 in scan order, as ``scipy.ndimage.label``, in int32.

    Args:
        x: A NumPy array, a CUDA array or an ``Array``. All but 0 and NaN is in the mask.
            Integers join only where they are equal, so touching labels stay apart.
        connectivity: Along how many axes at once neighbours may differ; 1 is faces.
        min_size: Drop objects of fewer samples.
        clear_border: Drop objects that touch the border.

    The other arguments are those of ``smooth``.
    """
    return call(Label, x, locals())
