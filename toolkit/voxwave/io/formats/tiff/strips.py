"""Decoding a band of ordinary strips with little Python between them, so that many threads can."""

from typing import Any

import numpy as np

from voxwave.core.inputs import HostArray
from voxwave.io.formats.tiff import tags
from voxwave.io.formats.tiff.library import tifffile
from voxwave.io.plain_array import read_exactly

# LZW, Deflate twice, and zstd.
_PLAIN_CODECS = (5, 8, 32946, 50000)
_NO_PREDICTOR = 1
_DIFFERENCES = 2


def decode_plain_strips(
    keyframe: Any, places: list[tuple[int, int]], first: int, fd: int, out: HostArray | None = None
) -> HostArray | None:
    """Return the decoded strips, or None to leave anything unusual, and all damage, to tifffile.

    ``places`` holds the offset and size of each strip from the ``first`` of its plane. They are
    decoded into ``out``, if that is given, which is contiguous and has their size.
    """
    dtype = keyframe.dtype
    _, depth, length, width, samples = keyframe.shaped
    start = places[0][0]
    stop = sum(places[-1])
    predictors = (_NO_PREDICTOR, _DIFFERENCES) if dtype.kind in "iu" else (_NO_PREDICTOR,)
    if (
        keyframe.is_tiled
        or depth > 1
        or keyframe.compression not in _PLAIN_CODECS
        or keyframe.predictor not in predictors
        or keyframe.bitspersample != 8 * dtype.itemsize
        or keyframe.sampleformat not in (1, 2, 3)
        or keyframe.fillorder != 1
        or keyframe.photometric == tags.YCBCR
        or not dtype.newbyteorder(keyframe.parent.byteorder).isnative
        or not all(size and 0 < start <= offset <= stop - size for offset, size in places)
        or stop - start > 2 * sum(size for _, size in places)
    ):
        return None
    rows = min(keyframe.rowsperstrip or length, length)
    shape = (min(rows * len(places), length - first * rows), width, samples)
    band = np.empty(shape, dtype) if out is None else out.reshape(shape)
    encoded = np.empty(stop - start, np.uint8).data
    read_exactly(fd, encoded, start)
    decoded = band.reshape(-1).view(np.uint8).data
    step = rows * band[0].nbytes
    try:
        decode = tifffile.TIFF.DECOMPRESSORS[keyframe.compression]
        for number, (offset, size) in enumerate(places):
            target = decoded[number * step : (number + 1) * step]
            result = decode(encoded[offset - start : offset - start + size], out=target)
            if not isinstance(result, memoryview) or len(result) != len(target):
                return None
        if keyframe.predictor == _DIFFERENCES:
            band[...] = tifffile.TIFF.UNPREDICTORS[_DIFFERENCES](band, axis=-2, out=band)
    except Exception:  # each codec has its own
        return None
    return band[None, None]
