"""From an input and options to a source, of whichever format."""

import io
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple, Self

from voxwave.core.axes import PerAxis, parse_layout
from voxwave.core.errors import ParameterError, file_errors
from voxwave.core.limits import require_sane_shape
from voxwave.core.units import Quantity, parse_spacing
from voxwave.data.tabulating import Tabulation
from voxwave.formats.base import Format, Source, stamp
from voxwave.formats.binary import RAW, RawLayout
from voxwave.formats.bounds import Cut, parse_slice
from voxwave.formats.cache import SegmentCache
from voxwave.formats.columns import records_as_table
from voxwave.formats.declared import (
    NodataAsNan,
    Unscaled,
    numbers_among,
    scaling_warning,
    with_missing,
)
from voxwave.formats.inputs import InputFile
from voxwave.formats.slicing import Picked, Sliced
from voxwave.formats.stacking import Stacked
from voxwave.formats.text.options import TextOptions


@dataclass(frozen=True)
class ReadOptions:
    select: str | None = None
    layout: str | None = None
    spacing: PerAxis[Quantity] | None = None
    cuts: PerAxis[Cut] | None = None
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
        source = Stacked(files, lambda file: _open_file(file, options, cache))
    with ExitStack() as cleanup:
        cleanup.enter_context(source)
        require_sane_shape(source.description.shape)
        source.description = source.description.relabelled(options.layout, options.spacing)
        if options.table.columns and not source.description.metadata.table:
            source = Picked(source, options.table.columns)
        if source.description.metadata.scalings:
            source.warnings += (scaling_warning(source.description),)
        if options.cuts:
            source = Sliced(source, options.cuts)
        if options.nodata_as_nan and source.description.metadata.nodata is not None:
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
                source = records_as_table(source, options.table, options.text.missing)
            source.stamps = {**source.stamps, **stamps}
        cleanup.pop_all()
    return _as_meant(source, options)


def _as_meant(source: Source, options: ReadOptions) -> Source:
    """After ``--missing``, which is of the stored values, and ``--unscale``."""
    if (marks := options.text.missing) and not source.description.metadata.table:
        numbers = numbers_among(marks)
        if source.matrix or not numbers:
            kind = "a sparse matrix has no missing values" if source.matrix else "it holds no text"
            source.warnings += (f"--missing has no effect, since {kind}",)
        else:
            source = with_missing(source, numbers)
    if options.unscale and source.description.metadata.scalings:
        has_marker = source.description.metadata.nodata is not None
        source = Unscaled(NodataAsNan(source) if has_marker else source)
    return source
