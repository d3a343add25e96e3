"""Opening a TIFF: checking it, and choosing the series that is its data."""

from contextlib import ExitStack
from typing import Any

from voxwave.core.axes import UNLABELLED
from voxwave.core.errors import FormatError
from voxwave.core.regions import format_shape
from voxwave.io.contract import Format, Reading, SeveralArrays, Source
from voxwave.io.formats.tiff import imagej, scanimage
from voxwave.io.formats.tiff.colours import Lab, colour_warnings, holds_lab, true_colours
from voxwave.io.formats.tiff.damage import (
    check_page_chain,
    check_plane_count,
    damage_as_errors,
    damaged,
)
from voxwave.io.formats.tiff.declared_values import with_declared_values
from voxwave.io.formats.tiff.instruments import has_overlapping_tiles
from voxwave.io.formats.tiff.library import tifffile
from voxwave.io.formats.tiff.masks import with_mask
from voxwave.io.formats.tiff.reader import TiffSource
from voxwave.io.read_options import ReadOptions
from voxwave.io.views.base import Paletted

#: How the warning about an assumed spacing starts.
NO_Z_STEP = "it gives no z spacing"


def open_tiff(reading: Reading, file_format: Format) -> Source:
    file = reading.file
    path = reading.path
    with ExitStack() as cleanup:
        with damage_as_errors():
            # With a path, tifffile can find the other files of a set.
            opened = tifffile.TiffFile(path) if path else tifffile.TiffFile(file, name="pipe.tif")
            tiff = cleanup.enter_context(opened)
            check_page_chain(tiff)
            check_plane_count(tiff)
            source = _opened_series(reading, tiff, file_format)
        cleanup.pop_all()
    return source


def _opened_series(reading: Reading, tiff: Any, file_format: Format) -> Source:
    options = reading.options
    series, key, contents = _choose_series([*tiff.series, *_all_pages(tiff)], options.select)
    keyframe = series.keyframe
    warnings: list[str] = []
    if series.kind == "bif" and options.select is None and has_overlapping_tiles(tiff, keyframe):
        raise FormatError(
            "its tiles overlap, and voxwave does not stitch them; convert it with bioformats2raw, "
            f"or give --select {key} to read them side by side"
        )
    if series.kind == "scanimage":
        series, warnings = scanimage.sort_into_volumes(tiff, series)
    source: Source = TiffSource(reading.file, tiff, series, reading.cache, file_format)
    if len(contents) > 1:
        source.contents = contents
        source.selected = key
    source.warnings = (*warnings, *colour_warnings(keyframe))
    if tiff.is_imagej:
        source.warnings += _z_step_warnings(source, tiff, keyframe, options)
    source = with_declared_values(source, reading, tiff, keyframe)
    if (colours := true_colours(tiff, series)) is not None:
        source = Paletted(source, colours, options.nodata_as_nan)
    if holds_lab(keyframe, source):
        source = Lab(source, keyframe.bitspersample)
    return source if keyframe.is_mask else with_mask(source, reading, tiff, keyframe)


def _z_step_warnings(
    source: Source, tiff: Any, keyframe: Any, options: ReadOptions
) -> tuple[str, ...]:
    step = source.description.named_spacing.get("z")
    is_overruled = options.layout or (options.spacing and "z" in (options.spacing.keys or "z"))
    is_imagejs = not (tiff.is_ome or tiff.is_micromanager) and imagej.leaves_out_spacing(
        tiff.imagej_metadata or {}, keyframe
    )
    if not step or not is_imagejs or is_overruled:
        return ()
    return (f"{NO_Z_STEP}, which for ImageJ means {step}; --spacing z=... sets another",)


def files_of_set(path: str) -> list[str]:
    with damage_as_errors(), tifffile.TiffFile(path) as tiff:
        if not (tiff.is_ome or tiff.is_mmstack):
            return []
        check_page_chain(tiff)
        check_plane_count(tiff)
        in_sets = (series for series in tiff.series if series.is_multifile)
        return list({page.parent.filehandle.path for one in in_sets for page in one if page})


def _all_pages(tiff: Any) -> list[Any]:
    """Return a further series to select, where planes were appended behind ImageJ's header."""
    # Beyond 4 GB, ImageJ's chain of pages is not valid, and the header is all there is.
    if [series.kind for series in tiff.series] != ["imagej"] or tiff.filehandle.size >= 2**32:
        return []
    first = tiff.series[0].keyframe
    if len(tiff.pages) <= tiff.series[0].size // first.size:
        return []
    pages = [tiff.pages.get(index) for index in range(len(tiff.pages))]
    planes = [page for page in pages if (page.shape, page.dtype) == (first.shape, first.dtype)]
    if len(planes) <= tiff.series[0].size // first.size:
        return []
    shape = (len(planes), *first.shape)
    axes = UNLABELLED + first.axes
    return [tifffile.TiffPageSeries(planes, shape, first.dtype, axes, kind="generic")]


def _choose_series(
    all_series: list[Any], select: str | None
) -> tuple[Any, str | None, dict[str, str]]:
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
    if len(candidates) == 1:
        return all_series[candidates[0]], str(candidates[0]), contents
    if stack := _as_one_stack([all_series[index] for index in candidates]):
        return stack, None, contents
    raise SeveralArrays(select, contents)


def _as_one_stack(planes: list[Any]) -> Any:
    """Return like planes that were written one by one as a stack, or None for anything else."""
    kinds = {(one.kind, one.shape, one.axes, one.dtype, one.name, len(one)) for one in planes}
    if len(kinds) != 1 or planes[0].kind not in ("shaped", "generic"):
        return None
    first = planes[0]
    if len(first) != 1 or first.size != first.keyframe.size:
        return None
    pages = [one[0] for one in planes]
    shape = (len(planes), *first.keyframe.shape)
    return tifffile.TiffPageSeries(
        pages, shape, first.dtype, UNLABELLED + first.keyframe.axes, kind="generic"
    )


def _role(series: Any) -> str:
    """Return what a series is, if it is clearly not the data."""
    if series.keyframe.is_mask:
        return ", a mask"
    if series.keyframe.is_reduced or series.name.lower() in ("thumbnail", "label", "macro"):
        return ", a thumbnail"
    return ""
