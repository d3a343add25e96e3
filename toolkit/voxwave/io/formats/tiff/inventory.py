"""What a TIFF holds, counting an image with its mask, levels and thumbnails as one."""

import re
from contextlib import suppress

from voxwave.core.errors import FormatError
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import Format, Reading, SeveralArrays
from voxwave.io.formats.tiff.damage import check_page_chain, check_plane_count, damage_as_errors
from voxwave.io.formats.tiff.library import tifffile
from voxwave.io.formats.tiff.opening import open_tiff
from voxwave.io.read_options import ReadOptions


def several_series(path: str, file_format: Format) -> list[str]:
    """Return the series among which a reader would have to select."""
    if not _may_hold_several(path):
        return []
    with open(path, "rb") as file:
        try:
            open_tiff(Reading(file, path, ReadOptions(), SegmentCache()), file_format).close()
        except SeveralArrays as error:
            return [f"series {key} ({summary})" for key, summary in error.contents.items()]
    return []


def _may_hold_several(path: str) -> bool:
    """Look no further than the header where that tells, since a batch asks of every output."""
    # A damaged TIFF is most likely what an interrupted program left, and is there to be redone.
    with suppress(FormatError), damage_as_errors(), tifffile.TiffFile(path) as tiff:
        if not tiff.pages.is_multipage:
            return False
        if tiff.is_ome:
            return len(re.findall(r"<(?:\w+:)?Image\s", tiff.ome_metadata or "")) > 1
        check_page_chain(tiff)
        check_plane_count(tiff)
        return len(tiff.series) > 1
    return False
