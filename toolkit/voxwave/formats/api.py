"""The public functions that read and write whole files."""

import os
import warnings
from contextlib import closing
from typing import Any

from voxwave.core.array import Array
from voxwave.core.blocks import as_block, to_host
from voxwave.core.errors import DTypeError, VoxwaveWarning, errors_about, file_errors
from voxwave.core.regions import index_of, slabs, whole
from voxwave.formats.cache import SegmentCache
from voxwave.formats.inputs import InputFile
from voxwave.formats.opening import (
    ReadOptions,
    open_sink,
    open_source,
    output_format,
    unknown_format,
)

# Data that is strided, or on the GPU, is copied this many samples at a time.
_SLAB_SAMPLES = 2**24


def read(
    path: str | os.PathLike[str],
    *,
    select: int | str | None = None,
    slice: Any = None,
    layout: str | None = None,
    spacing: Any = None,
) -> Array:
    """Read a TIFF, NPY or NPZ file with its metadata. A declared nodata value becomes NaN.

    Args:
        path: The file, whose content gives the format.
        select: The TIFF series or NPZ key, in a file that holds several arrays.
        slice: The part to read, such as ``"c=0,z=10:20"``.
        layout: New labels for the axes, such as "TZCYX".
        spacing: Distances between samples that overrule the file's, such as ``"z=0.5um"``.
    """
    name, options = os.fsdecode(path), ReadOptions.parse(select, layout, spacing, slice)
    with (
        errors_about(name),
        closing(InputFile(name)) as file,
        open_source(file, options, SegmentCache()) as source,
        file_errors("read it"),
    ):
        for message in source.warnings:
            warnings.warn(f"{name}: {message}", VoxwaveWarning, stacklevel=2)
        return Array._described(source.load(whole(source.description.shape)), source.description)


def write(
    path: str | os.PathLike[str], data: Any, *, format: str | None = None, compress: str = "none"
) -> None:
    """Write an array or an ``Array``. An existing file is replaced only by a complete one.

    Args:
        path: The file. Missing folders are made.
        data: A NumPy array, a CUDA array or an ``Array``.
        format: tiff or npy; by default, what the extension says.
        compress: none, zlib, zstd or lzw, for TIFF.
    """
    name = os.fsdecode(path)
    format_name = output_format(name, format)
    if format_name is None:
        raise unknown_format(name)
    array = data if isinstance(data, Array) else Array(data)
    block = as_block(array.data)
    if block.dtype.hasobject:
        raise DTypeError("Python objects cannot be written; convert them to numbers")
    with open_sink(name, format_name, array._describe(block), compress) as sink:
        for box in slabs(whole(block.shape), _SLAB_SAMPLES):
            sink.write(box, to_host(block[index_of(box)]))
