"""From a name and a description to a sink, of whichever format."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np

from voxwave.core.choices import COMPRESSIONS, MATRIX_FORMATS, TEXT_FORMATS, check_choice
from voxwave.core.columns import FREQUENCY
from voxwave.core.csr import Csr
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, file_errors
from voxwave.formats.base import Sink
from voxwave.formats.destination import STDOUT, Destination, require_space
from voxwave.formats.npy import npy_sink
from voxwave.formats.sparse.writer import DenseMatrixSink, write_sparse
from voxwave.formats.wav.writer import WavSink, holds_sound

#: The formats that may go to a terminal.
PRINTABLE = (*TEXT_FORMATS, "mtx")


def check_compression(compress: str, format_name: str | None) -> None:
    check_choice("compress", compress, COMPRESSIONS)
    if compress not in ("none", "zlib") and format_name == "npz":
        raise ParameterError("an NPZ archive can only be compressed with zlib")
    if compress != "none" and format_name not in (None, "tiff", "npz"):
        raise ParameterError(
            f"{str(format_name).upper()} files cannot be compressed; "
            "write a TIFF, or drop --compress"
        )


def following_format(source_format: str, result: Description) -> str:
    """The format of an output that names none: the input's, or the nearest that holds it."""
    is_sound = source_format == "wav" and holds_sound(result) and not result.metadata.table
    if source_format == "tiff" or is_sound:
        return source_format
    if source_format in ("wav", *TEXT_FORMATS) and len(result.shape) <= 2:
        return "csv" if source_format == "wav" else source_format
    return "mtx" if source_format == "mtx" and len(result.shape) in (1, 2) else "npy"


def left_out(description: Description, format_name: str, is_copy: bool) -> list[str]:
    """Warnings about the columns of a table that a format has no place for."""
    table = description.metadata.table
    if table is None or format_name in TEXT_FORMATS:
        return []
    reason = f"{format_name.upper()} holds only the series"
    warnings = list(table.dropped_text(reason).values())
    if is_copy and table.coordinate and table.coordinate.name != FREQUENCY and format_name != "wav":
        warnings.append(
            f"the coordinate {table.coordinate.label} is left out, since {reason}"
            + ("" if table.coordinate.holds_times else "; --coordinate none makes it one of them")
        )
    return warnings


@contextmanager
def open_sink(
    name: str, format_name: str, description: Description, compress: str, order: str = "C"
) -> Iterator[Sink]:
    """A sink whose file gets its name when the block ends without an error, and never otherwise."""
    check_compression(compress, format_name)
    if description.dtype.name == "bfloat16":  # plain NumPy could not read it
        description = replace(description, dtype=np.dtype(np.float32))
    with _committed(name, format_name) as destination:
        # Only sound can be stored in less than its type takes, and compressed files in far less.
        least = description.size if format_name == "wav" else description.nbytes
        if format_name not in MATRIX_FORMATS:
            require_space(destination.file.fileno(), least if compress == "none" else least // 1000)
        sink: Sink
        # tifffile and pyarrow are slow to import.
        if format_name == "tiff":
            from voxwave.formats.tiff.writer import tiff_sink

            sink = tiff_sink(destination, name, description, compress)
        elif format_name in TEXT_FORMATS:
            from voxwave.formats.text.writer import TextSink

            sink = TextSink(destination, description, format_name)
        elif format_name in MATRIX_FORMATS:
            sink = DenseMatrixSink(destination.file, description, format_name, compress)
        elif format_name == "wav":
            sink = WavSink(destination.file.fileno(), description)
        else:
            sink = npy_sink(destination, description, order)
        with closing(sink):
            yield sink
            sink.finish()


def write_matrix(name: str, format_name: str, matrix: Csr, compress: str) -> None:
    check_compression(compress, format_name)
    with _committed(name, format_name) as destination:
        write_sparse(destination.file, matrix, format_name, compress)


@contextmanager
def _committed(name: str, format_name: str) -> Iterator[Destination]:
    with (
        file_errors("write to stdout" if name == STDOUT else f"write {name}"),
        Destination(name, is_text=format_name in PRINTABLE) as destination,
    ):
        yield destination
        destination.commit()
