"""The masks by which GDAL marks missing pixels: in the TIFF, beside it, or as a colour."""

import os
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.errors import FormatError, errors_about
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, format_shape
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import Format, Reading, Source, stamp
from voxwave.io.formats.tiff.damage import check_page_chain, damage_as_errors
from voxwave.io.formats.tiff.geotiff import missing_colour
from voxwave.io.formats.tiff.library import tifffile
from voxwave.io.formats.tiff.reader import TiffSource
from voxwave.io.formats.tiff.sidecars import mask_beside
from voxwave.io.views.base import View
from voxwave.io.views.declared import Masked


def with_mask(source: Source, reading: Reading, tiff: Any, keyframe: Any) -> Source:
    """Apply the first mask that there is, in GDAL's order of precedence."""
    own = source.description
    pixels = [axis for axis, name in enumerate(own.names) if name != "s"]
    for series in (one for one in tiff.series if one.keyframe.is_mask):
        for axes in pixels, pixels[-2:]:
            if series.shape == tuple(own.shape[axis] for axis in axes):
                inner = TiffSource(reading.file, tiff, series, reading.cache, source.format)
                return Masked(source, inner, axes)
    # GDAL takes the first image of a file, so that is what a mask beside it belongs to.
    path = mask_beside(reading.path) if reading.path and keyframe.index == 0 else None
    if path:
        with errors_about(os.path.basename(path)), ExitStack() as cleanup:
            mask = cleanup.enter_context(_open_mask(path, reading.cache, source.format))
            masked = _MaskedByFile(source, mask, pixels[-2:], path)
            cleanup.pop_all()
        return masked
    colour = missing_colour(keyframe)
    if "s" in own.names and len(colour) == own.shape[own.names.index("s")]:
        return Masked(source, _OtherColours(source, colour), pixels)
    return source


def _open_mask(path: str, cache: SegmentCache, file_format: Format) -> Source:
    with ExitStack() as cleanup:
        file = cleanup.enter_context(open(path, "rb"))
        with damage_as_errors():
            tiff = cleanup.enter_context(tifffile.TiffFile(file))
            check_page_chain(tiff)
            mask = TiffSource(file, tiff, tiff.series[0], cache, file_format)
        cleanup.pop_all()
    return mask


class _MaskedByFile(Masked):
    """The file holds one mask for all bands, or one for each."""

    def __init__(self, base: Source, mask: Source, plane: list[int], path: str) -> None:
        own = base.description
        names = mask.description.names
        letters = {"y": plane[0], "x": plane[-1], "s": own.names.find("s")}
        axes = [letters.get(name, -1) for name in names]
        if -1 in axes or mask.description.shape != tuple(own.shape[axis] for axis in axes):
            raise FormatError(
                f"this mask is {format_shape(mask.description.shape)} but its image is "
                f"{format_shape(own.shape)}; remove it if it belongs to an earlier file"
            )
        self._in_order = _Transposed(mask, sorted(range(len(axes)), key=axes.__getitem__))
        super().__init__(base, self._in_order, sorted(axes))
        self.stamps = {**base.stamps, path: stamp(path)}

    def close(self) -> None:
        self._in_order.close()
        super().close()


class _Transposed(View):
    """A mask may keep its bands in planes where its image interleaves them, or the reverse."""

    def __init__(self, base: Source, order: list[int]) -> None:
        super().__init__(base)
        self._order = order
        self.description = base.description.transposed(order)
        self.grain = tuple(base.grain[axis] for axis in order)

    def read(self, box: Box, out: HostArray) -> None:
        stored = tuple(box[self._order.index(axis)] for axis in range(len(box)))
        out[...] = self.base.load(stored).transpose(self._order)


class _OtherColours(View):
    """A mask that is true where a pixel differs from a colour in any band."""

    def __init__(self, base: Source, colour: list[float]) -> None:
        super().__init__(base)
        own = base.description
        self._colour = colour
        self._axis = own.names.index("s")
        kept = [axis for axis in range(len(own.shape)) if axis != self._axis]
        self.description = replace(own.transposed(kept), dtype=np.dtype(bool))
        self.grain = tuple(base.grain[axis] for axis in kept)

    def read(self, box: Box, out: HostArray) -> None:
        bands = self.base.load((*box[: self._axis], range(len(self._colour)), *box[self._axis :]))
        colour = np.array(self._colour, bands.dtype if bands.dtype.kind == "f" else None)
        out[...] = (np.moveaxis(bands, self._axis, -1) != colour).any(axis=-1)
