"""The sparse matrices that ``scipy.sparse.save_npz`` writes, and bare CSR arrays in an NPZ."""

import threading
import zipfile
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from voxwave.core.csr import Csr, checked_coordinates, checked_csr, checked_shape, from_coordinates
from voxwave.core.errors import FormatError, ParameterError
from voxwave.io.formats.npy import load_member, zip_errors
from voxwave.system.parallel import in_parallel


def read_archive(file: IO[bytes], base: int) -> Csr | None:
    """Return the sparse matrix, or None if the archive holds ordinary arrays."""
    with zip_errors():
        archive = zipfile.ZipFile(file)
        names = {name.removesuffix(".npy"): name for name in archive.namelist()}
        keys = set(names)
        lock = threading.Lock()
        if not ({"data", "shape", "format"} <= keys or {"data", "indices", "indptr"} <= keys):
            return None
        # Opening checks a name against its second copy. A lost "format" would turn columns to rows.
        for name in names.values():
            archive.open(name).close()

        def member(key: str) -> Any:
            if key not in keys:
                raise FormatError(f"the archive holds a sparse matrix without its {key}")
            return load_member(archive, names[key], lock)

        shape = checked_shape(member("shape").tolist())
        if "format" not in keys:
            return checked_csr(member("indptr"), member("indices"), member("data"), shape, base)
        if base:
            raise ParameterError("SciPy's matrices count from 0; leave --index-base out")
        name = member("format").tolist()
        name = name.decode("latin-1") if isinstance(name, bytes) else str(name)
        if name not in _READERS:
            raise FormatError(f"the sparse format {name!r} is unknown; save the matrix as csr")
        return _READERS[name](member, shape, keys)


def _csr(member: Any, shape: tuple[int, int], _: set[str]) -> Csr:
    values, columns, offsets = in_parallel(member, ("data", "indices", "indptr"))
    return checked_csr(offsets, columns, values, shape, 0)


def _csc(member: Any, shape: tuple[int, int], keys: set[str]) -> Csr:
    try:
        return _csr(member, shape[::-1], keys).transposed()
    except FormatError as error:
        raise FormatError(f"taking its columns for rows, {error}") from None


def _coo(member: Any, shape: tuple[int, int], keys: set[str]) -> Csr:
    places = member("coords") if "coords" in keys else (member("row"), member("col"))
    if np.shape(places[0] if isinstance(places, tuple) else places)[:1] == () or len(places) != 2:
        raise FormatError("the matrix's coordinates are not a row and a column for each entry")
    return checked_coordinates(places[0], places[1], member("data"), shape)


def _bsr(member: Any, shape: tuple[int, int], _: set[str]) -> Csr:
    blocks = member("data")
    if blocks.ndim != 3 or 0 in blocks.shape[1:] or np.remainder(shape, blocks.shape[1:]).any():
        raise FormatError(f"blocks of shape {blocks.shape} do not make up a matrix of {shape}")
    _, height, width = blocks.shape
    grid = (shape[0] // height, shape[1] // width)
    coarse = checked_csr(member("indptr"), member("indices"), blocks[:, 0, 0], grid, 0)
    rows = coarse.entry_rows().astype(np.int64)[:, None, None] * height + np.arange(height)[:, None]
    columns = coarse.columns.astype(np.int64)[:, None, None] * width + np.arange(width)
    rows, columns = (np.broadcast_to(one, blocks.shape).ravel() for one in (rows, columns))
    return from_coordinates(rows, columns, blocks.ravel(), shape)


def _dia(member: Any, shape: tuple[int, int], _: set[str]) -> Csr:
    diagonals = member("data")
    offsets = member("offsets")
    if diagonals.ndim != 2 or offsets.shape != diagonals.shape[:1] or offsets.dtype.kind != "i":
        raise FormatError(f"{offsets.shape} offsets do not fit diagonals of {diagonals.shape}")
    which, columns = np.nonzero(diagonals[:, : shape[1]])
    rows = columns - offsets[which]
    inside = (rows >= 0) & (rows < shape[0])
    values = diagonals[which, columns][inside]
    return checked_coordinates(rows[inside], columns[inside], values, shape)


_READERS: dict[str, Callable[[Any, tuple[int, int], set[str]], Csr]] = {
    "csr": _csr,
    "csc": _csc,
    "coo": _coo,
    "bsr": _bsr,
    "dia": _dia,
}


def write_archive(file: IO[bytes], matrix: Csr, is_compressed: bool) -> None:
    """Write the matrix with fixed dates, so that the bytes are the same in every run."""
    members = {
        "indices": matrix.columns,
        "indptr": matrix.offsets,
        "format": np.array(b"csr"),
        "shape": np.array(matrix.shape),
        # SciPy has no sparse float16.
        "data": matrix.values.astype("f4") if matrix.values.dtype == "f2" else matrix.values,
    }
    with zipfile.ZipFile(file, "w") as archive:
        for key, array in members.items():
            entry = zipfile.ZipInfo(f"{key}.npy")
            entry.compress_type = zipfile.ZIP_DEFLATED if is_compressed else zipfile.ZIP_STORED
            with archive.open(entry, "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
