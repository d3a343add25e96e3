"""The public label function."""

from typing import Any

from voxwave.ops.label.step import Label
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Axes, Lengths


def label(
    x: Any,
    *,
    connectivity: int = 1,
    min_size: int | str = 1,
    max_size: int | str | None = None,
    clear_border: bool = False,
    fill_holes: bool = False,
    keep_ids: bool = False,
    split: bool = False,
    split_depth: float | str | None = None,
    seeds: Any = None,
    relief: Any = None,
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
        min_size: Drop smaller objects. It is in samples, or as in "20um2".
        max_size: Drop larger objects.
        clear_border: Drop objects that touch the border.
        fill_holes: First give each object the background that it encloses.
        keep_ids: Take ``x`` as labels, and keep their numbers.
        split: Cut touching objects at their necks, by a watershed of their distance map.
        split_depth: How much narrower than both sides a neck must be; one sample by default.
        seeds: Labels to grow through the mask. They keep their numbers.
        relief: An image to flood from its low values, in place of the distance.

    The other arguments are those of ``smooth``.
    """
    seeds, seed_block = (None, None) if seeds is None else argument(1, seeds)
    relief, relief_block = (None, None) if relief is None else argument(2, relief)
    return call(Label, x, locals(), [seed_block, relief_block])
