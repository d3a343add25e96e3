"""The public spots function."""

from typing import Any

from voxwave.data.table import Table
from voxwave.ops.shared.calling import argument, call
from voxwave.ops.shared.signatures import Axes, Lengths
from voxwave.ops.spots.step import FindSpots


class Spots(Table):
    """A table with a row for each spot."""

    #: The threshold that was used. An automatic one is a nested list where there is one for each
    #: time, channel or scale, in that order.
    threshold: Any

    def __bool__(self) -> bool:
        return len(self) > 0


def spots(
    x: Any,
    sigma: Lengths,
    *,
    max_sigma: Lengths | None = None,
    scales: int | None = None,
    threshold: Any = "auto",
    dark: bool = False,
    min_distance: Lengths | None = None,
    labels: Any = None,
    axes: Axes | None = None,
    precision: Any = None,
    layout: str | None = None,
    spacing: Lengths | None = None,
) -> Spots:
    """Find spots in 2-D or 3-D images. The table is on the host, wherever ``x`` is.

    Args:
        x: A NumPy array, a CUDA array or an ``Array``.
        sigma: The σ of the spots, as for ``smooth``.
        max_sigma: Search sizes from ``sigma`` up to this.
        scales: How many sizes, in equal ratios. By default three for each doubling.
        threshold: The least height of a spot above its background, in the image's units; or
            "auto", which follows the local noise and leaves out edges and rings.
            A list has one a channel.
        dark: Find dark spots.
        min_distance: Of spots nearer than this, keep the strongest.
        labels: A label image, for a column that says which object each spot lies in.
        axes: The axes to search along. By default, the signal axes.
        precision: float32 or float64, to overrule the type that is computed in.
        layout: Labels for the axes, such as "TZCYX".
        spacing: Distances between samples, such as ``{"z": "0.5um"}``.
    """
    labels, block = (None, None) if labels is None else argument(1, labels)
    found: dict[Any, Any] = {}
    rows = call(FindSpots, x, locals(), [block], found)
    table = Spots._described(rows.data, rows._description)
    table.threshold = found["threshold"]
    return table
