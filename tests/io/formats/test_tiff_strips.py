"""Compressed strips of a file that is larger than the cache, which go straight to their place."""

import numpy as np
import pytest
import tifffile

from support import noise
from voxwave import FormatError
from voxwave.core.regions import index_of, shape_of, whole
from voxwave.io.cache import Repeats, SegmentCache
from voxwave.io.formats.tiff import reader
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(reader, "cores", lambda: 2)


def read(path, *boxes):
    with open_source(InputFile(str(path)), ReadOptions(), SegmentCache(3 * 2**20)) as source:
        for box in boxes:
            out = np.empty(shape_of(box), source.description.dtype)
            source.read(box, out)
            yield out


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 700, 901), {"compression": "lzw"}),
        ((3, 700, 901), {"compression": "zlib", "predictor": True}),
        ((3, 700, 901), {"compression": "zlib", "byteorder": ">"}),
        ((2, 700, 301, 3), {"compression": "zstd", "photometric": "rgb"}),
        ((2, 3, 700, 301), {"compression": "zstd", "photometric": "rgb", "planarconfig": 2}),
    ],
)
def test_any_regions_hold_what_was_written(tmp_path, shape, options):
    x, path = noise(shape, "u2") // 256, tmp_path / "a.tif"
    tifffile.imwrite(path, x, rowsperstrip=37, **{"photometric": "minisblack"} | options)
    boxes = whole(shape), tuple(range(side // 3, side) for side in shape), whole(shape)
    for box, values in zip(boxes, read(path, *boxes), strict=True):
        np.testing.assert_array_equal(values, x[index_of(box)])


def test_a_damaged_strip_is_refused(tmp_path):
    x, path = noise((5, 700, 301), "u2") // 256, tmp_path / "a.tif"
    tifffile.imwrite(path, x, compression="zlib", rowsperstrip=37)
    with tifffile.TiffFile(path) as tiff:
        start = tiff.pages[2].dataoffsets[3]
    with open(path, "r+b") as file:
        file.seek(start + 100)
        file.write(bytes(200))
    with pytest.raises(FormatError, match="damaged"):
        list(read(path, whole(x.shape)))


def test_the_cache_takes_over_where_segments_are_asked_for_again():
    thin_halo, thick_halo = Repeats(100), Repeats(100)
    assert thin_halo.are_rare(range(53)) and thin_halo.are_rare(range(47, 100))
    assert thick_halo.are_rare(range(20)) and not thick_halo.are_rare(range(10, 30))
