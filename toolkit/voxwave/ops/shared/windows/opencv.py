"""The windows that OpenCV is quickest at: small ones on the last two axes, and medians of bytes."""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape
from voxwave.ops.shared.windows.tiles import ball_depths

# The widest median, by type. OpenCV counts the samples of a window in 16 bits.
_WIDEST_MEDIAN = {"?": 127, "B": 127, "H": 5, "h": 5, "f": 5}
# It compares every sample of a ball, and of a box's two sides. Beyond these, tiles.py is quicker.
_WIDEST_BOX = 75
_LARGEST_BALL = 27 * 27
# Below so many samples in a ball, a second pass costs more than it saves.
_FEWEST_FOR_CROSSES = 40
# It works sample by sample on rows that are shorter than its vectors.
_SHORTEST_ROW = 64
_NEGATIVE_ZERO_BITS = -(2**31)


@dataclass(frozen=True)
class PlaneFilter:
    #: median, erode or dilate.
    kind: str
    sizes: Shape
    is_ball: bool

    @property
    def uses_histograms(self) -> bool:
        return self.kind == "median" and self.sizes[-1] > 5

    def suits(self, shape: Shape, dtype: DType) -> bool:
        plane = self.sizes[-2:]
        is_planar = len(plane) == 2 and math.prod(plane) == math.prod(self.sizes)
        is_odd = all(size % 2 for size in plane)
        if not (is_planar and is_odd and dtype.isnative and shape[-1] >= _SHORTEST_ROW):
            return False
        if self.kind == "median":
            return plane[0] == plane[1] <= _WIDEST_MEDIAN.get(dtype.char, 0)
        is_small = math.prod(plane) <= _LARGEST_BALL if self.is_ball else max(plane) <= _WIDEST_BOX
        return is_small and dtype.char in _WIDEST_MEDIAN

    def has_edges_of(self, mode: str) -> bool:
        """Whether the mode gives what OpenCV does, which repeats the last sample."""
        if self.kind != "median":  # what a reflection adds is in the window already
            return mode in ("nearest", "reflect", "mirror")
        return mode == "nearest" or (mode == "reflect" and self.sizes[-1] == 3)

    def takes(self, image: Any) -> bool:
        """OpenCV would pass over a NaN, and its median might choose the other of two zeros."""
        if image.dtype.kind != "f":
            return True
        if self.kind == "median" and image.view(np.int32).min() == _NEGATIVE_ZERO_BITS:
            return False
        return not np.isnan(image.min())

    def apply(self, image: Any, out: Any) -> None:
        """Filter one plane into another, whose rows are contiguous."""
        import cv2  # slow to import

        if image.dtype.kind == "b":
            image = image.view(np.uint8)
            out = out.view(np.uint8)
        if self.kind == "median":
            cv2.medianBlur(image, self.sizes[-1], out)
        else:
            extreme = cv2.dilate if self.kind == "dilate" else cv2.erode
            for footprint in _footprints(self.sizes[-2:], self.is_ball):
                image = extreme(image, footprint, out, borderType=cv2.BORDER_REPLICATE)

    def of_tile(self, tile: Any) -> Any:
        """Return the filtered tile, in which the halo is wrong."""
        if self.sizes[-1] == self.sizes[-2] and tile.shape[-1] < min(tile.shape[-2], _SHORTEST_ROW):
            return self.of_tile(tile.swapaxes(-1, -2).copy()).swapaxes(-1, -2)
        # Each plane has its own halo, so a stack passes as one tall image.
        result = np.empty_like(tile)
        self.apply(tile.reshape(-1, tile.shape[-1]), result.reshape(-1, tile.shape[-1]))
        return result


@lru_cache(maxsize=8)
def _footprints(plane: Shape, is_ball: bool) -> list[Any]:
    """Return those that give the window in turn. A ball is a few crosses, where they cover it."""
    import cv2  # slow to import

    height, width = plane
    lengths = ball_depths(plane, 1) if is_ball else np.full((height, 1), width)
    window = (abs(np.arange(width) - width // 2) <= lengths // 2).astype(np.uint8)
    if not is_ball or window.sum() < _FEWEST_FOR_CROSSES:
        return [window]
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    edges: Any = {"borderType": cv2.BORDER_CONSTANT, "borderValue": 0}
    fits = cv2.erode(window, cross, **edges)
    left = window.copy()
    centres = np.zeros_like(window)
    while (gains := cv2.filter2D(left, -1, cross, borderType=cv2.BORDER_CONSTANT) * fits).any():
        centres.flat[gains.argmax()] = 1
        left = window - cv2.dilate(centres, cross, **edges)
    return [window] if left.any() else [cross, centres]
