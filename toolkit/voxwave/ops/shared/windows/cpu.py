"""Selecting among windows on the CPU: tiles on all cores, each by the quickest method."""

import math
from dataclasses import dataclass
from typing import Any

from voxwave.core.description import Description
from voxwave.core.regions import Box, Shape, ceil_div, index_of, shape_of, spliced, tiles, whole
from voxwave.ops.shared.edges.halo import Halo
from voxwave.ops.shared.opencv import is_worth_importing
from voxwave.ops.shared.windows import medians
from voxwave.ops.shared.windows.opencv import PlaneFilter
from voxwave.ops.shared.windows.tiles import ball_extreme, box_extreme, shifted
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_TILE_BYTES = 2**18
_LARGEST_TILE = 2**21
# What OpenCV saves over NumPy for each byte of an extreme.
_SECONDS_SAVED_A_BYTE = 1e-9
# A band is filtered without a copy if it has so many samples, and so many windows on each side.
_SMALLEST_BAND = 2**16
_WINDOWS_IN_BAND = 4


@dataclass(frozen=True)
class Selector:
    output: Description
    #: median, erode or dilate.
    kind: str
    sizes: Shape
    is_ball: bool
    halo: Halo
    fill: Any

    def scratch_bytes(self, shape: Shape) -> int:
        size = self.output.dtype.itemsize
        tile = self.halo.tile_shape(shape, _TILE_BYTES // size)
        copies = 4 + min(math.prod(self.sizes), 125) * (self.kind == "median")
        at_once = min(cores(), math.ceil(math.prod(shape) / math.prod(tile)))
        return at_once * copies * math.prod(self.halo.grown(tile)) * size

    def fill_in(self, block: Any, starts: Shape, out: Any) -> None:
        """Write the result for the region that lies at ``starts`` in the block."""
        planes = self._plane_filter()
        boxes = [whole(out.shape)]
        samples = _TILE_BYTES // block.itemsize
        if planes and planes.uses_histograms:
            # A copy costs little beside that work, and a halo much.
            samples = min(max(ceil_div(out.size, cores()), samples), _LARGEST_TILE)
        elif planes and (band := self._band_shape(block, out)):
            bands = tiles(whole(out.shape), band)
            left = in_parallel(lambda box: self._on_band(planes, block, starts, box, out), bands)
            boxes = [box for some in left for box in some]
        median: medians.Method = medians.by_numpy
        if self.kind == "median" and not planes:
            median = medians.choose(self.output, self.sizes, out.size)

        def on_tile(box: Box) -> None:
            tile = self.halo.tile(block, starts, box, self.fill, block.dtype)
            out[index_of(box)] = self._of_tile(tile, shape_of(box), planes, median)

        shapes = (self.halo.tile_shape(shape_of(box), samples) for box in boxes)
        in_parallel(
            on_tile, (one for pair in zip(boxes, shapes, strict=True) for one in tiles(*pair))
        )

    def _plane_filter(self) -> PlaneFilter | None:
        output = self.output
        planes = PlaneFilter(self.kind, self.sizes, self.is_ball)
        if self.kind == "median":
            saved = medians.seconds_in_numpy(self.sizes, output.dtype)
        else:
            saved = _SECONDS_SAVED_A_BYTE * output.dtype.itemsize
        suits = planes.suits(output.shape, output.dtype)
        return planes if suits and is_worth_importing(saved * output.size / cores()) else None

    def _of_tile(
        self, tile: Any, shape: Shape, planes: PlaneFilter | None, median: medians.Method
    ) -> Any:
        if planes and planes.takes(tile):
            return shifted(planes.of_tile(tile), self.halo.before, shape)
        if self.kind == "median":
            return median(tile, self.sizes, shape)
        if self.is_ball:
            return ball_extreme(tile, self.sizes, self.kind == "dilate")
        return box_extreme(tile, self.sizes, self.kind == "dilate")

    def _band_shape(self, block: Any, out: Any) -> Shape | None:
        """Return a shape of whole rows of one plane, if that is large enough to be a band."""
        *front, height, width = out.shape
        shortest = max(_WINDOWS_IN_BAND * self.sizes[-2], _SMALLEST_BAND // max(width, 1))
        is_large = height >= shortest and width >= _WINDOWS_IN_BAND * self.sizes[-1]
        is_plain = block.flags.c_contiguous and out.flags.carray and out.dtype == block.dtype
        if not (is_large and is_plain and out.size):
            return None
        count = min(ceil_div(cores(), math.prod(front)), height // shortest)
        return (*(1 for _ in front), ceil_div(height, count), width)

    def _on_band(
        self, planes: PlaneFilter, block: Any, starts: Shape, box: Box, out: Any
    ) -> list[Box]:
        """Filter a band as if it were a whole image. Return the parts that are left to do."""
        held = tuple(
            range(at + span.start, at + span.stop) for at, span in zip(starts, box, strict=True)
        )
        image = block[index_of(held)].reshape(shape_of(box)[-2:])
        if not planes.takes(image):
            return [box]
        planes.apply(image, out[index_of(box)].reshape(image.shape))
        rims = []
        for axis in range(len(box) - 2, len(box)):
            reach = self.sizes[axis] // 2
            is_right = planes.has_edges_of(self.halo.mode)
            if reach and not (is_right and held[axis].start == 0):
                rims.append(spliced(box, axis, (box[axis][:reach],)))
            if reach and not (is_right and held[axis].stop == block.shape[axis]):
                rims.append(spliced(box, axis, (box[axis][-reach:],)))
        return rims
