"""What a TIFF's samples mean as colours."""

from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, index_of, slabs
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Source
from voxwave.io.formats.tiff import tags
from voxwave.io.views.base import View

_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_OTHER_SPACES = {tags.YCBCR: "YCbCr", 9: "CIELab", 10: "CIELab"}
_LEAST_GREY_SHARE = 0.75
_MOST_PIXELS_TO_COUNT = 2**22


def true_colours(tiff: Any, series: Any) -> HostArray | None:
    """Return the palette as (index, RGB), unless it is only a way to display intensities."""
    keyframe = series.keyframe
    if keyframe.photometric != tags.PALETTE or keyframe.colormap is None or "S" in series.axes:
        return None
    colours: HostArray = np.asarray(keyframe.colormap).T
    if _is_microscopy(tiff) or _is_grey_scale(keyframe, colours):
        return None
    if colours.max() < 256:
        return colours.astype(np.uint8)
    high, low = np.divmod(colours, 256)
    return high.astype(np.uint8) if (low == high).all() or not low.any() else colours


def _is_microscopy(tiff: Any) -> bool:
    return bool(tiff.is_imagej or tiff.is_ome or tiff.is_lsm or tiff.is_stk)


def _is_grey_scale(keyframe: Any, colours: HostArray) -> bool:
    """Whether the indices are brightnesses, apart from a few that are kept for annotation."""
    is_grey = (colours == colours[:, :1]).all(axis=1)
    # A short palette is padded with black.
    levels = np.trim_zeros(colours[is_grey, 0].astype(np.int64), "b")
    steps = np.diff(levels)
    if (steps > 0).any() and (steps < 0).any():
        # The colours for annotation may include greys, which stand out from a straight ramp.
        indices = np.arange(len(colours))
        is_grey &= (colours[:, 0] >> 8 == indices) | (colours[:, 0] == indices)
        levels = indices[is_grey]
    if is_grey.all():
        return True
    if len(np.unique(levels)) < _LEAST_GREY_SHARE * min(len(colours), 256):
        return False
    # A picture in a few colours may have its palette padded with greys that it does not use.
    if keyframe.size > _MOST_PIXELS_TO_COUNT:
        return True
    return bool(is_grey.take(keyframe.asarray(maxworkers=1), mode="clip").mean() >= 0.5)


def display_table(tiff: Any, series: Any) -> tuple[bytes, ...]:
    """Return the palette of an image of one channel, if it is only a way to display it."""
    palette = series.keyframe.colormap
    is_indexed = series.keyframe.photometric == tags.PALETTE
    if (
        palette is None
        or np.shape(palette) != (3, 256)
        or (is_indexed and not _is_microscopy(tiff))
    ):
        return ()
    table = (palette >> 8 if palette.max() > 255 else palette).astype(np.uint8)
    return () if (table == table[0]).all() else (table.tobytes(),)


def photometric_of(keyframe: Any) -> int:
    if keyframe.photometric == tags.YCBCR and keyframe.compression in _JPEG_COMPRESSIONS:
        return tags.RGB  # as the decoder delivers it
    kept = (tags.MIN_IS_WHITE, tags.RGB, tags.CMYK)
    return int(keyframe.photometric) if keyframe.photometric in kept else tags.MIN_IS_BLACK


def holds_lab(keyframe: Any, source: Source) -> bool:
    return bool(keyframe.photometric == tags.CIELAB and source.description.dtype.kind in "iu")


class Lab(View):
    """L*, a* and b* in their own units. The file has L* unsigned, beside two signed samples."""

    def __init__(self, base: Source, bits: int) -> None:
        super().__init__(base)
        own = base.description
        if bits not in (8, 16):
            raise FormatError(f"CIELab samples of {bits} bits cannot be read")
        self._axis = own.axes.find("S")
        self._has_chroma = self._axis >= 0 and own.shape[self._axis] >= 3
        self.description = replace(own, dtype=np.dtype(np.float32))

    def read(self, box: Box, out: HostArray) -> None:
        for piece in slabs(box, SCRATCH_BYTES // 8):
            self._convert(self.base.load(piece), piece, out[index_of(piece, box)])

    def _convert(self, stored: HostArray, box: Box, out: HostArray) -> None:
        levels = 256**stored.itemsize
        unsigned, signed = (stored.view(f"{kind}{stored.itemsize}") for kind in "ui")
        for place, sample in enumerate(box[self._axis] if self._axis >= 0 else range(1)):
            at = (slice(None),) * self._axis + (place,) if self._axis >= 0 else (...,)
            if sample == 0:
                out[at] = unsigned[at] * (100 / (levels - 1))
            elif sample < 3 and self._has_chroma:
                out[at] = signed[at] * (256 / levels)
            else:
                out[at] = unsigned[at]


def colour_warnings(keyframe: Any) -> list[str]:
    space = _OTHER_SPACES.get(keyframe.photometric)
    if space is None or photometric_of(keyframe) == tags.RGB:
        return []
    return [f"its {space} samples are read as they are stored, and are no longer labelled so"]
