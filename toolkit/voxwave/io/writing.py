"""An output on its way, in whichever format."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from dataclasses import replace
from functools import cached_property

import numpy as np

from voxwave.core.columns import FREQUENCY
from voxwave.core.csr import Csr
from voxwave.core.description import Description
from voxwave.core.errors import FormatError, ParameterError, file_errors
from voxwave.core.inputs import HostArray
from voxwave.core.missing import has_marker
from voxwave.core.regions import Box, Shape
from voxwave.data.tabulating import name_and_unit
from voxwave.io.contract import ChunkedFormat, Format
from voxwave.io.publish.destination import STDOUT, Destination, is_stream
from voxwave.io.publish.staging import Staging
from voxwave.io.registry import usual_format
from voxwave.io.sink import Sink
from voxwave.io.write_options import WriteOptions
from voxwave.system.session import current_session


def check_write_options(options: WriteOptions, chosen: Format, name: str) -> None:
    """Refuse options that do not fit the format."""
    if chosen.is_store and is_stream(name):
        raise ParameterError(
            f"{chosen.title} is a folder, and cannot go down a pipe; "
            f"give -o NAME{chosen.extensions[0]}"
        )
    if options.dialect and options.dialect not in chosen.dialects:
        raise ParameterError("--dialect is for TIFF output; write NAME.tif, or drop --dialect")
    if options.chunks and not isinstance(chosen, ChunkedFormat):
        raise ParameterError(
            "--chunks is for Zarr or HDF5 output; write NAME.zarr, or drop --chunks"
        )
    if options.levels != 1 and not chosen.is_store:
        raise ParameterError("--levels is for Zarr output; write NAME.zarr, or drop --levels")
    if options.compress not in ("none", *chosen.compressions):
        raise ParameterError(
            f"{chosen.title} can only be compressed with {' or '.join(chosen.compressions)}"
            if chosen.compressions
            else f"{chosen.name.upper()} files cannot be compressed; "
            "write a TIFF, or drop --compress"
        )


def following_format(source: Format, result: Description, name: str) -> Format:
    """Return the format of an output that names none: the input's, or the nearest that fits."""
    kind = source.stand_in(result, is_stream(name))
    return source if kind is None else usual_format(kind)


def left_out(description: Description, chosen: Format, is_copy: bool) -> list[str]:
    """Return warnings about what a format has no place for."""
    table = description.metadata.table
    coordinate = description.coordinate(0)
    if table is None or chosen.holds_columns:
        return []
    reason = f"{chosen.name.upper()} holds only the series"
    warnings = list(table.dropped_text(reason).values())
    is_kept = chosen.holds_rate or chosen.holds_coordinates
    if is_copy and coordinate and name_and_unit(coordinate.name)[0] != FREQUENCY and not is_kept:
        warnings.append(
            f"the coordinate {coordinate.label} is left out, since {reason}"
            + ("" if coordinate.holds_times else "; --coordinate none makes it one of them")
        )
    return warnings


class _WithoutMarkers(Sink):
    """A sink that refuses a marker which would pass for a value in a format without nodata.

    A step refuses that sooner, unless the format was known only from the input.
    """

    def __init__(self, sink: Sink, description: Description, chosen: Format) -> None:
        self._sink = sink
        self._marker = description.dtype.type(description.metadata.nodata)
        self._title = chosen.title
        self.is_parallel = sink.is_parallel

    def write(self, box: Box, data: HostArray) -> None:
        if (data == self._marker).any():
            raise FormatError(
                f"{self._marker} stands for missing samples in {self._marker.dtype}, which "
                f"{self._title} cannot declare; --dtype float64 writes them as NaN"
            )
        self._sink.write(box, data)

    def finish(self) -> None:
        self._sink.finish()
        self.warnings = self._sink.warnings


class Output(ExitStack):
    """An output that gets its name only from ``commit``. Nothing is made before it is used."""

    def __init__(self, name: str, chosen: Format, options: WriteOptions) -> None:
        super().__init__()
        check_write_options(options, chosen, name)
        self.name = name
        self.format = chosen
        self.options = options
        #: Those of a store, if the engine has settled them.
        self.chunks: Shape | None = None

    @cached_property
    def destination(self) -> Destination:
        return self.enter_context(Destination(self.name, self.format.is_text))

    @cached_property
    def staging(self) -> Staging:
        return self.enter_context(Staging(self.name))

    @property
    def folder(self) -> str:
        return self.staging.path

    def place(self) -> Destination | Staging:
        """Return where it is built. Asking for that shows whether it can be written at all."""
        return self.staging if self.format.is_store else self.destination

    def scratch_space(self, size: int) -> Staging:
        """Return a folder with room for ``size`` bytes, beside the output and gone with it."""
        near = os.path.join(tempfile.gettempdir(), "voxwave") if is_stream(self.name) else self.name
        staging = self.enter_context(Staging(f"{near.rstrip('/')}.scratch", result=self.name))
        staging.require_space(size)
        return staging

    def create(self, description: Description) -> Sink:
        if description.dtype.name == "bfloat16":  # plain NumPy could not read it
            description = replace(description, dtype=np.dtype(np.float32))
        least = self.format.least_bytes(description)
        is_compressed = self.options.compress != "none"
        self.place().require_space(least // 1000 if is_compressed else least)
        sink = self.enter_context(closing(self.format.create(self, description)))
        if has_marker(description) and not self.format.holds_nodata:
            return _WithoutMarkers(sink, description, self.format)
        return sink

    def write_sparse(self, matrix: Csr) -> None:
        self.format.write_sparse(self.destination.file, matrix, self.options.compress)

    def commit(self) -> None:
        self.place().commit()

    def errors(self) -> AbstractContextManager[None]:
        return file_errors("write to stdout" if self.name == STDOUT else f"write {self.name}")


def commit_together(outputs: Sequence[Output]) -> None:
    """Publish all, in this order, or none. Only renaming is left once the first is published."""
    for output in outputs:
        with output.errors():
            output.place().get_ready()
    files = [output for output in outputs if not is_stream(output.name)]
    for output in outputs:
        if output not in files:  # its reader may be gone
            with output.errors():
                output.commit()
    # A signal waits for this lock.
    with current_session().changing if len(files) > 1 else nullcontext():
        for output in files:
            with output.errors():
                output.commit()
