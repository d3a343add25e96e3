"""From an input and options to a source, of whichever format."""

import io
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from typing import IO, Any, NamedTuple, Self

import numpy as np

from voxwave.core.axes import PerAxis, parse_layout
from voxwave.core.errors import ParameterError, file_errors
from voxwave.core.limits import require_sane_shape
from voxwave.core.units import Quantity, parse_spacing
from voxwave.data.tabulating import Tabulation
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import Format, Source, stamp
from voxwave.io.formats.raw import RAW, RawLayout
from voxwave.io.formats.shared.tables import records_as_table
from voxwave.io.formats.text.options import TextOptions
from voxwave.io.input_file import InputFile
from voxwave.io.views.cuts import Cut, parse_slice
from voxwave.io.views.declared import NodataAsNan, Unscaled, numbers_among, with_missing
from voxwave.io.views.slicing import Picked, Sliced
from voxwave.io.views.stacking import Stacked
from voxwave.io.writing import CopyTarget


@dataclass(frozen=True)
class ReadOptions:
    select: str | None = None
    layout: str | None = None
    spacing: PerAxis[Quantity] | None = None
    cuts: PerAxis[Cut] | None = None
    #: False keeps markers and scales as they are stored, as far as ``copied_to`` declares them.
    nodata_as_nan: bool = True
    table: Tabulation = field(default_factory=Tabulation)
    text: TextOptions = field(default_factory=TextOptions)
    index_base: int = 0
    duplicates: str = "sum"
    #: Whether to apply a declared scale. None does, except in a copy that can declare it again.
    unscale: bool | None = None
    #: How to read a file without a header; None lets its content decide.
    raw: RawLayout | None = None
    #: Whether, of several arrays, the only sparse one is meant.
    wants_matrix: bool = False
    #: The output, if the input is only copied there.
    copied_to: CopyTarget | None = None
    #: Whether the file is one of a stack, whose files must all be read in one type.
    is_stacked: bool = False

    @property
    def known_format(self) -> Format | None:
        return RAW if self.raw else None

    @classmethod
    def parse(
        cls,
        select: Any = None,
        layout: Any = None,
        spacing: Any = None,
        cuts: Any = None,
        nodata_as_nan: bool = True,
        first_column: str | None = None,
        columns: Any = None,
        coordinate: Any = None,
        index_base: int = 0,
        duplicates: str = "sum",
        unscale: bool | None = None,
        raw: Any = None,
        offset: Any = None,
        **text: Any,
    ) -> Self:
        if columns is not None:
            columns = columns.split(",") if isinstance(columns, str) else columns
            columns = tuple(map(str, columns if hasattr(columns, "__iter__") else [columns]))
        coordinate = None if coordinate is None else str(coordinate)
        if index_base not in (0, 1):
            raise ParameterError(f"index_base must be 0 or 1, not {index_base!r}")
        return cls(
            None if select is None else str(select),
            None if layout is None else parse_layout(layout),
            None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing),
            None if cuts is None else parse_slice(cuts),
            nodata_as_nan,
            Tabulation(columns, coordinate, first_column or Tabulation.first_column),
            TextOptions.parse(**text),
            int(index_base),
            duplicates,
            None if unscale is None else bool(unscale),
            RawLayout.parse(raw, offset),
        )


class Reading(NamedTuple):
    """What a format opens."""

    #: At its start. A store has none.
    file: IO[bytes]
    #: None for a pipe.
    path: str | None
    options: ReadOptions
    cache: SegmentCache


def open_source(
    files: InputFile | Sequence[InputFile], options: ReadOptions, cache: SegmentCache
) -> Source:
    """One input, or a sequence of them stacked. Layout and spacing apply before the slice."""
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
            handle, found = file.open(options.known_format)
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
    """After ``--missing``, which is of the stored values, and the declared scale."""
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
    return options.copied_to is None or options.copied_to.format_for(source).holds_nodata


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
    return options.copied_to.declares_scale(source)
