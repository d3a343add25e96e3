"""Opening a TIFF: checking it, and choosing the series that is its data."""

from contextlib import ExitStack
from typing import Any

import tifffile

from voxwave.core.regions import format_shape
from voxwave.formats.base import SeveralArrays, Source
from voxwave.formats.opening import Reading
from voxwave.formats.tiff.colours import colour_warnings, true_colours
from voxwave.formats.tiff.damage import (
    check_page_chain,
    check_plane_count,
    damage_as_errors,
    damaged,
)
from voxwave.formats.tiff.geotiff import scaling_warnings
from voxwave.formats.tiff.reader import TiffSource
from voxwave.formats.views import Paletted


def open_tiff(reading: Reading) -> Source:
    file, path, options = reading.file, reading.path, reading.options
    with ExitStack() as cleanup:
        with damage_as_errors():
            # With a path, tifffile can find the other files of a set.
            opened = tifffile.TiffFile(path) if path else tifffile.TiffFile(file, name="pipe.tif")
            tiff = cleanup.enter_context(opened)
            check_page_chain(tiff)
            check_plane_count(tiff)
            index, contents = _choose_series(tiff.series, options.select)
            series = tiff.series[index]
            source: Source = TiffSource(file, tiff, series, reading.cache)
            if len(contents) > 1:
                source.contents, source.selected = contents, str(index)
            keyframe = series.keyframe
            source.warnings = (
                *_unread_pages(tiff, series),
                *colour_warnings(keyframe),
                *scaling_warnings(keyframe),
            )
            if (colours := true_colours(tiff, series)) is not None:
                source = Paletted(source, colours, options.nodata_as_nan)
        cleanup.pop_all()
    return source


def files_of_set(path: str) -> list[str]:
    with damage_as_errors(), tifffile.TiffFile(path) as tiff:
        if not (tiff.is_ome or tiff.is_mmstack):
            return []
        check_page_chain(tiff)
        check_plane_count(tiff)
        in_sets = (series for series in tiff.series if series.is_multifile)
        return list({page.parent.filehandle.path for one in in_sets for page in one if page})


def _unread_pages(tiff: Any, series: Any) -> tuple[str, ...]:
    # Beyond 4 GB, ImageJ's chain of pages is not valid, and the header is all there is.
    if series.kind != "imagej" or tiff.filehandle.size >= 2**32:
        return ()
    declared, pages = series.size // series.keyframe.size, len(tiff.pages)
    if pages <= declared:
        return ()
    return (f"its ImageJ header describes {declared} of its {pages} pages; only those are read",)


def _choose_series(all_series: list[Any], select: str | None) -> tuple[int, dict[str, str]]:
    if not all_series:
        raise damaged("it holds no image")
    roles = [_role(series) for series in all_series]
    contents = {
        str(index): f"{format_shape(series.shape)} {series.axes} {series.dtype}{role}"
        for index, (series, role) in enumerate(zip(all_series, roles, strict=True))
    }
    if select is None:
        candidates = [index for index, role in enumerate(roles) if not role or len(roles) == 1]
    else:
        candidates = [index for index in range(len(roles)) if str(index) == select]
    if len(candidates) != 1:
        raise SeveralArrays(select, contents)
    return candidates[0], contents


def _role(series: Any) -> str:
    """What a series is, if it is clearly not the data."""
    if series.keyframe.is_mask:
        return ", a mask"
    if series.keyframe.is_reduced or series.name.lower() in ("thumbnail", "label", "macro"):
        return ", a thumbnail"
    return ""
