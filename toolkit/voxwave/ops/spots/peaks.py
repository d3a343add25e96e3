"""What a spot in a response is, for both devices.

A peak is a sample that none of its 26 neighbours exceeds, nor any of the 27 at the next smaller and
larger scale. Of equal samples the first wins, and NaN beats everything, so that the rim of a gap is
no peak. A parabola along each axis gives its position and its summit, which must pass the level.
"""

from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.regions import Box, Shape

#: A summit between samples is at most this much lower at the nearest one.
MARGIN = 0.6
# A response under this many roundings of the intensity is what a flat image gives.
_ROUNDINGS = 16

#: ``place`` is the peak's flat index in its whole image. ``flatness`` is 0, or a kind of plateau,
#: whose first and last index on each axis ``plateau`` then holds. ``grain``, ``shape`` and
#: ``is_edge`` are for the automatic threshold; see surroundings.py.
SPOT = np.dtype(
    [
        *((name, np.int64) for name in ("image", "place", "scale", "flatness", "is_edge")),
        ("plateau", np.int64, (3, 2)),
        ("position", np.float64, 3),
        ("response", np.float64),
        ("intensity", np.float64),
        ("grain", np.float64),
        ("shape", np.float64, 5),
    ]
)


def only(spots: Any, kept: Any) -> Any:
    """As ``spots[kept]``, which copies field by field and is many times slower."""
    return spots if kept.all() else spots.take(np.flatnonzero(kept))


class Neighbour(NamedTuple):
    """The response at a neighbouring scale, if any, and what makes it comparable, sign and all."""

    response: Block | None
    factor: float


class Site(NamedTuple):
    """One block. Arrays are (images, z, y, x), and all else is for z, y and x."""

    pixels: Block
    #: The part of a response to search. It has all its neighbours that exist.
    box: Box
    #: Where a response starts in ``pixels``, and in the whole image.
    origin: Shape
    corner: Shape
    image_shape: Shape
    #: How far a plateau is followed, which is 0 on an axis that is not searched.
    reach: Shape
    #: How wide an exact one must be on some axis, and a rough one.
    least_widths: tuple[tuple[float, ...], tuple[float, ...]]

    @property
    def axes(self) -> int:
        """A plateau is looked for where so many of a peak's six neighbours are level with it."""
        return sum(map(bool, self.reach))


class Field(NamedTuple):
    """One scale of a site."""

    scale: int
    response: Block
    #: -1 for bright spots, whose Laplacian is negative, and 1 for dark ones.
    sign: int
    #: The response to a spot of height 1.
    gain: float
    #: A row for each image: its threshold in units of the response, and as ``noise_of`` says.
    noise: Any
    smaller: Neighbour
    larger: Neighbour
    #: For z, y and x. It is next to 0 on an axis that is not searched.
    sigmas: tuple[float, ...]
    #: As in ``Scales.shape_taps``; empty where the threshold is given, and peaks are not judged.
    taps: tuple[Any, ...]

    @property
    def levels(self) -> Any:
        return self.noise[:, 0]

    @property
    def rounding(self) -> float:
        return _ROUNDINGS * float(np.finfo(self.response.dtype).eps)
