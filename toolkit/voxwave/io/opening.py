"""From an input and options to a source, of whichever format."""

import io
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from voxwave.core.errors import ParameterError, file_errors
from voxwave.core.limits import require_sane_shape
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import ChunkedFormat, Format, Reading, Source, stamp
from voxwave.io.formats.shared.tables import records_as_table
from voxwave.io.input_file import InputFile
from voxwave.io.read_options import CopyTarget, ReadOptions
from voxwave.io.registry import format_named
from voxwave.io.views.base import AsMatrix
from voxwave.io.views.declared import NodataAsNan, Unscaled, numbers_among, with_missing
from voxwave.io.views.slicing import Picked, Sliced
from voxwave.io.views.stacking import Stacked
from voxwave.io.writing import following_format


def known_format(options: ReadOptions) -> Format | None:
    """Return the format of every input, if the options settle it."""
    return format_named("raw") if options.raw else None


def open_source(
    files: InputFile | Sequence[InputFile], options: ReadOptions, cache: SegmentCache
) -> Source:
    """Open one input, or stack a sequence of them. Layout and spacing apply before the slice."""
    if isinstance(files, InputFile):
        source = _open_file(files, options, cache)
    else:
        of_layers = replace(options, is_stacked=True)
        source = Stacked(
            files, lambda file: _open_file(file, of_layers, cache), options.layout, options.spacing
        )
    with ExitStack() as cleanup:
        cleanup.enter_context(source)
        require_sane_shape(source.description.shape)
        source.description = source.description.relabelled(options.layout, options.spacing)
        if options.table.columns and not source.description.metadata.table:
            source = Picked(source, options.table.columns)
        if options.cuts:
            source = Sliced(source, options.cuts)
        if source.description.metadata.nodata is not None and not _keeps_marker(source, options):
            source = NodataAsNan(source)
        if options.wants_matrix:
            source = AsMatrix(source)
        cleanup.pop_all()
    return source


def _open_file(file: InputFile, options: ReadOptions, cache: SegmentCache) -> Source:
    with file_errors("read it"), ExitStack() as cleanup:
        if store := file.store:
            if options.raw:
                raise ParameterError(
                    f"it is {store.title}, which says its own shape; leave --raw out"
                )
            source = store.open(Reading(io.BytesIO(), file.location, options, cache))
        else:
            handle, found = file.open(known_format(options))
            cleanup.enter_context(handle)
            stamps = {file.path: stamp(handle.fileno())} if file.path else {}
            source = found.open(Reading(handle, file.path, options, cache))
            if source.description.dtype.names:
                text = options.text
                source = records_as_table(source, options.table, text.missing, text.encoding)
            source.stamps = {**source.stamps, **stamps}
        cleanup.pop_all()
    return _as_meant(source, options)


def _as_meant(source: Source, options: ReadOptions) -> Source:
    """Apply ``--missing``, which is of the stored values, and then the declared scale."""
    if (marks := options.text.missing) and not source.description.metadata.table:
        numbers = numbers_among(marks)
        if source.matrix and (0 in numbers or np.isin(source.matrix.values, numbers).any()):
            raise ParameterError(
                "a sparse matrix cannot have missing values, but it holds one that --missing "
                "names; leave --missing out, or convert it to .npy first"
            )
        if source.matrix or not numbers:
            kind = "a sparse matrix has no missing values" if source.matrix else "it holds no text"
            source.warnings += (f"--missing has no effect, since {kind}",)
        else:
            source = with_missing(source, numbers)
    own = source.description
    if not own.metadata.scalings or _keeps_scale(source, options):
        return source
    if options.unscale is False:
        source.description = replace(own, metadata=replace(own.metadata, scalings=()))
        return source
    return Unscaled(source if own.metadata.nodata is None else NodataAsNan(source))


def _keeps_marker(source: Source, options: ReadOptions) -> bool:
    if options.nodata_as_nan:
        return False
    return options.copied_to is None or _format_of_copy(source, options.copied_to).holds_nodata


def _keeps_scale(source: Source, options: ReadOptions) -> bool:
    """Return whether the values stay as they are stored, with their scale still declared."""
    if options.nodata_as_nan or options.unscale:
        return False
    if options.copied_to is None:
        return True
    # The files of a stack may differ in scale, and a layout may move the channels that have theirs.
    if options.is_stacked and options.unscale is None:
        return False
    if options.layout and len(source.description.metadata.scalings) > 1:
        return False
    chosen = _format_of_copy(source, options.copied_to)
    if len(source.description.metadata.scalings) == 1:
        return chosen.holds_nodata or chosen.holds_one_scale
    # Chunked formats follow the CF conventions, which know only one scale for all channels.
    return chosen.holds_nodata and not isinstance(chosen, ChunkedFormat)


def _format_of_copy(source: Source, target: CopyTarget) -> Format:
    if target.format_name:
        return format_named(target.format_name)
    return following_format(source.format, source.description, target.name)
