"""The public functions that read and write whole files."""

import os
import warnings
from contextlib import closing
from typing import Any

from voxwave.core.blocks import as_block, to_host
from voxwave.core.deferred_warnings import collected_warnings
from voxwave.core.errors import DTypeError, VoxwaveWarning, errors_about, file_errors
from voxwave.core.missing import MarkerToNan, has_marker, marker_to_nan
from voxwave.core.regions import index_of, slabs, whole
from voxwave.data.array import Array
from voxwave.data.sparse import SparseMatrix, as_sparse
from voxwave.data.table import container
from voxwave.io.cache import SegmentCache
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.publish.replacing import check_replaceable
from voxwave.io.read_options import ReadOptions
from voxwave.io.registry import output_format, unknown_format
from voxwave.io.write_options import WriteOptions
from voxwave.io.writing import Output, left_out

# Data that is strided, or on the GPU, is copied this many samples at a time.
_SLAB_SAMPLES = 2**24


def read(
    path: str | os.PathLike[str],
    *,
    select: int | str | None = None,
    slice: Any = None,
    layout: str | None = None,
    spacing: Any = None,
    columns: Any = None,
    coordinate: int | str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    encoding: str | None = None,
    header: int | str | None = None,
    index_base: int = 0,
    missing: Any = None,
    unscale: bool | None = None,
    raw: Any = None,
    offset: int | str | None = None,
) -> Any:
    """Read a file with its metadata, as an ``Array``, a ``Table`` or a ``SparseMatrix``.

    A declared nodata value becomes NaN, and a declared scale is applied.

    Args:
        path: The file, whose content gives the format.
        select: The series, key, variable or path, in a file that holds several arrays.
        slice: The part to read, such as ``"c=0,z=10:20"``.
        layout: New labels for the axes, such as "TZCYX".
        spacing: Distances between samples that overrule the file's, such as ``"z=0.5um"``.
        columns: The names or numbers of the columns of a table to read.
        coordinate: The column that is the table's coordinate, or "none".
        delimiter: The character between cells, "tab" or "space".
        decimal: point or comma.
        dates: dmy, mdy or ymd, for dates such as 01/02/2024.
        encoding: That of a text table, such as "cp1251".
        header: The line that names the columns, counted from 1, or "none".
        index_base: 0 or 1: what the bare CSR arrays of an NPZ count from.
        missing: Further marks for a missing value, such as ``["MM", -999]``.
        unscale: False reads the values as they are stored, without the file's scale and offset.
        raw: For a file without a header, its type and shape, such as ``"int16,-1,16"``.
        offset: The bytes before the samples of such a file.
    """
    name = os.fsdecode(path)
    text: dict[str, Any] = {"delimiter": delimiter, "decimal": decimal, "dates": dates}
    table = {"columns": columns, "coordinate": coordinate, "header": header, **text}
    table |= {"encoding": encoding}
    table |= {"missing": missing, "unscale": unscale, "raw": raw, "offset": offset}
    options = ReadOptions.parse(select, layout, spacing, slice, index_base=index_base, **table)
    with (
        errors_about(name),
        collected_warnings() as deferred,
        closing(InputFile(name)) as file,
        open_source(file, options, SegmentCache()) as source,
        file_errors("read it"),
    ):
        for message in (*source.warnings, *deferred):
            warnings.warn(f"{name}: {message}", VoxwaveWarning, stacklevel=2)
        if source.matrix:
            return source.matrix
        data = source.load()
        source.require_unchanged()
        return container(data, source.description)


def write(
    path: str | os.PathLike[str],
    data: Any,
    *,
    format: str | None = None,
    compress: str = "none",
    chunks: Any = None,
    order: str = "C",
    levels: int | str = 1,
    downsample: str | None = None,
    dialect: str | None = None,
    force: bool = False,
) -> None:
    """Write an array, a table or a sparse matrix. A file is replaced only by a complete one.

    Args:
        path: The file. Missing folders are made.
        data: A NumPy array, a CUDA array, an ``Array``, a ``Table`` or a ``SparseMatrix``.
        format: As ``--format`` takes it, such as tiff or hdf5; by default, the extension's.
        compress: none, zlib, zstd or lzw, for TIFF; zlib or zstd for Zarr; zlib for NPZ, HDF5 and
            MATLAB; zlib or zstd for Parquet.
        chunks: The shape of the chunks of Zarr or HDF5, such as ``(64, 128, 128)``.
        order: C or F, for NPY.
        levels: Of an OME-Zarr pyramid: a number, or "auto".
        downsample: mean or nearest, for those. By default nearest for labels.
        dialect: imagej, ome or plain, for a TIFF. By default one that fits the data.
        force: Replace a file or store even if it holds several arrays, which are all lost.
    """
    name = os.fsdecode(path)
    chosen = output_format(name, format)
    options = WriteOptions.parse(compress, order, chunks, levels, downsample, dialect)
    if chosen is None:
        raise unknown_format(name)
    check_replaceable(name, force)
    is_sparse = isinstance(data, SparseMatrix) or hasattr(data, "tocoo")
    with Output(name, chosen, options) as output, output.errors():
        if is_sparse and chosen.holds_sparse:
            output.write_sparse(as_sparse(data)._csr.moved(to_host))
            messages = []
        else:
            messages = _write_array(output, as_sparse(data).to_dense() if is_sparse else data)
        output.commit()
    for message in messages:
        warnings.warn(f"{name}: {message}", VoxwaveWarning, stacklevel=2)


def _write_array(output: Output, data: Any) -> list[str]:
    """Write the array, and return the warnings."""
    array = data if isinstance(data, Array) else Array(data)
    block = as_block(array.data)
    if block.dtype.hasobject and not array._describe(block).metadata.table:
        raise DTypeError("Python objects cannot be written; convert them to numbers")
    given = description = array._describe(block)
    needs_nan = has_marker(given) and not output.format.holds_nodata
    if needs_nan:
        description = MarkerToNan(given).output
    sink = output.create(description)
    for box in slabs(whole(block.shape), _SLAB_SAMPLES):
        values = block[index_of(box)]
        sink.write(box, to_host(marker_to_nan(values, given) if needs_nan else values))
    sink.finish()
    return [*sink.warnings, *left_out(description, output.format, is_copy=True)]
