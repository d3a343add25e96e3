"""From names and options to a source or a sink, of whichever format."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any, Self

from voxwave.core.axes import PerAxis, parse_layout
from voxwave.core.choices import COMPRESSIONS, FORMATS, check_choice
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, file_errors
from voxwave.core.units import Quantity, parse_spacing
from voxwave.formats.base import Sink, Source
from voxwave.formats.cache import SegmentCache
from voxwave.formats.destination import STDOUT, Destination
from voxwave.formats.inputs import InputFile
from voxwave.formats.npy import NpySource, NpzSource, npy_sink
from voxwave.formats.slicing import Cut, Sliced, parse_slice
from voxwave.formats.stacking import Stacked
from voxwave.formats.views import NodataAsNan

#: The extensions that are written, and their formats. The first of a format is its usual one.
OUTPUT_EXTENSIONS = {".tif": "tiff", ".tiff": "tiff", ".btf": "tiff", ".tf8": "tiff", ".npy": "npy"}
#: The extensions that are looked for in a folder, and the format that each is written back in.
INPUT_EXTENSIONS = {**OUTPUT_EXTENSIONS, ".lsm": "tiff", ".stk": "tiff", ".npz": "npy"}


def extension_of(name: str) -> str:
    return os.path.splitext(name)[1].lower()


@dataclass(frozen=True)
class ReadOptions:
    select: str | None = None
    layout: str | None = None
    spacing: PerAxis[Quantity] | None = None
    cuts: PerAxis[Cut] | None = None
    nodata_as_nan: bool = True

    @classmethod
    def parse(
        cls, select: Any, layout: Any, spacing: Any, cuts: Any, nodata_as_nan: bool = True
    ) -> Self:
        return cls(
            None if select is None else str(select),
            None if layout is None else parse_layout(layout),
            None if spacing is None else PerAxis.parse("spacing", spacing, parse_spacing),
            None if cuts is None else parse_slice(cuts),
            nodata_as_nan,
        )


def open_source(
    files: InputFile | Sequence[InputFile], options: ReadOptions, cache: SegmentCache
) -> Source:
    """One input, or a sequence of them stacked. Layout and spacing apply before the slice."""
    if isinstance(files, InputFile):
        source = _open_file(files, options.select, cache)
    else:
        source = Stacked(files, lambda file: _open_file(file, options.select, cache))
    with ExitStack() as cleanup:
        cleanup.enter_context(source)
        source.description = source.description.relabelled(options.layout, options.spacing)
        if options.cuts:
            source = Sliced(source, options.cuts)
        if options.nodata_as_nan and source.description.metadata.nodata is not None:
            source = NodataAsNan(source)
        cleanup.pop_all()
    return source


def _open_file(file: InputFile, select: str | None, cache: SegmentCache) -> Source:
    handle, format_name = file.open()
    with file_errors("read it"), ExitStack() as cleanup:
        cleanup.enter_context(handle)
        if format_name == "tiff":
            from voxwave.formats.tiff.reader import open_tiff  # tifffile is slow to import

            source = open_tiff(handle, file.path, select, cache)
        else:
            source = NpzSource(handle, select) if format_name == "npz" else NpySource(handle)
        cleanup.pop_all()
    return source


def output_format(name: str, given: str | None) -> str | None:
    """The format that ``--format`` or the extension asks for, if either does."""
    if given is None:
        return OUTPUT_EXTENSIONS.get(extension_of(name))
    given = "tiff" if given == "tif" else given
    check_choice("format", given, FORMATS)
    return given


def unknown_format(name: str) -> ParameterError:
    return ParameterError(
        f"the name {name} gives no format; end it in .tif or .npy, or give --format"
    )


def check_compression(compress: str, format_name: str | None) -> None:
    check_choice("compress", compress, COMPRESSIONS)
    if compress != "none" and format_name == "npy":
        raise ParameterError("NPY files cannot be compressed; write a TIFF, or drop --compress")


def write_errors(name: str) -> AbstractContextManager[None]:
    return file_errors("write to stdout" if name == STDOUT else f"write {name}")


@contextmanager
def open_sink(
    name: str, format_name: str, description: Description, compress: str
) -> Iterator[Sink]:
    """A sink whose file gets its name when the block ends without an error, and never otherwise."""
    check_compression(compress, format_name)
    with write_errors(name), Destination(name) as destination:
        if format_name == "npy":
            sink = npy_sink(destination.file.fileno(), description)
        else:
            from voxwave.formats.tiff.writer import tiff_sink

            sink = tiff_sink(destination, name, description, compress)
        with closing(sink):
            yield sink
            sink.finish()
        destination.commit()
