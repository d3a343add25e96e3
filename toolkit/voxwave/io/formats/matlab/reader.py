"""A variable of a MATLAB file as a source. Up to version 7 it is held whole; 7.3 is HDF5."""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.csr import checked_csr, checked_shape
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HeldArray
from voxwave.core.limits import require_memory, require_sane_expansion
from voxwave.core.regions import Shape, format_shape
from voxwave.io.contract import Reading, Source, choose_array
from voxwave.io.damage import damage_reported
from voxwave.io.formats.hdf5 import HDF5, tree
from voxwave.io.formats.matlab import MAT
from voxwave.io.formats.matlab.elements import check_variable
from voxwave.io.formats.sparse.source import SparseSource
from voxwave.io.views.base import Reversed
from voxwave.io.views.declared import Retyped

_TYPES = {"double": "f8", "single": "f4", "logical": "?"}
_TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}


class _Variable(NamedTuple):
    shape: Shape
    #: MATLAB's class, or "sparse".
    kind: str
    open: Callable[[], Source]


class _Held(HeldArray, Source):
    format = MAT


def open_matlab(reading: Reading) -> Source:
    with ExitStack() as cleanup:
        if HDF5.recognises(os.pread(reading.file.fileno(), 520, 0)):
            cleanup.enter_context(tree.damage_as_errors())
            with ExitStack() as opened:
                file = opened.enter_context(tree.open_file(reading))
                source = _chosen(dict(_in_hdf5(reading, file)), reading)
                if source.matrix:
                    opened.enter_context(reading.file)
                else:
                    opened.pop_all()
            return source
        cleanup.enter_context(reading.file)
        cleanup.enter_context(damage_reported("the MATLAB file is damaged or cut short"))
        return _chosen(dict(_up_to_7(reading)), reading)


def _chosen(variables: dict[str, _Variable], reading: Reading) -> Source:
    contents = {name: f"{format_shape(one.shape)} {one.kind}" for name, one in variables.items()}
    likely = [name for name, one in variables.items() if math.prod(one.shape) > 1] or list(
        variables
    )
    if reading.options.wants_matrix:
        likely = [name for name in likely if variables[name].kind == "sparse"] or likely
    select = reading.options.select and reading.options.select.strip("/").replace("/", ".")
    source = variables[key := choose_array(select, contents, likely)].open()
    if len(contents) > 1:
        source.contents = contents
        source.selected = key
    return source


def _up_to_7(reading: Reading) -> Iterator[tuple[str, _Variable]]:
    from scipy.io import loadmat, whosmat

    file = reading.file
    select = reading.options.select
    listed = whosmat(file)

    def load(name: str) -> Any:
        check_variable(file, [one[0] for one in listed].index(name))
        return load_checked(name, as_in_matlab=False)

    def load_checked(name: str, as_in_matlab: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):
            return loadmat(
                file, variable_names=[name], mat_dtype=as_in_matlab, chars_as_strings=False
            )[name]

    def dense(name: str, shape: Shape, kind: str) -> Source:
        size = math.prod(shape) * np.dtype(_TYPES[kind]).itemsize
        require_sane_expansion(size, os.fstat(file.fileno()).st_size)
        require_memory(3 * size, f"its variable {name}")
        return _held(load(name), _TYPES[kind], reading)

    for name, shape, kind in listed:
        if kind in _TYPES:
            yield name, _Variable(shape, kind, partial(dense, name, shape, kind))
        elif kind == "sparse":
            yield name, _Variable(shape, kind, lambda name=name: _held(load(name), None, reading))  # type: ignore[misc]
        elif (
            kind == "struct"
            and shape == (1, 1)
            and (select is None or select.strip("/").startswith(name))
        ):
            yield from _fields(name, load(name), load_checked(name, as_in_matlab=True), reading)


def _fields(
    name: str, stored: Any, typed: Any, reading: Reading
) -> Iterator[tuple[str, _Variable]]:
    """SciPy gives either MATLAB's types, or the imaginary parts; so it takes both readings."""
    if hasattr(stored, "tocsr"):
        yield name, _Variable(stored.shape, "sparse", partial(_held, stored, None, reading))
    elif not isinstance(stored, np.ndarray):
        return
    elif stored.dtype.names and stored.shape == (1, 1):
        for field in stored.dtype.names:
            yield from _fields(f"{name}.{field}", stored[0, 0][field], typed[0, 0][field], reading)
    elif stored.dtype.kind in "biufc":
        yield (
            name,
            _Variable(stored.shape, typed.dtype.name, partial(_held, stored, typed.dtype, reading)),
        )


def _held(values: Any, dtype: Any, reading: Reading) -> Source:
    if hasattr(values, "tocsr"):
        columns = values.tocsc() if values.format != "csc" else values
        return _sparse(columns.indptr, columns.indices, columns.data, columns.shape, reading)
    # MATLAB stores whole doubles in the smallest integers that hold them.
    wanted = np.result_type(dtype, np.complex64) if values.dtype.kind == "c" else np.dtype(dtype)
    return _Held(values.astype(wanted.newbyteorder("="), copy=False))


def _sparse(offsets: Any, rows: Any, values: Any, shape: Any, reading: Reading) -> Source:
    values = values if values.dtype.kind in "fc" else values.astype(np.float64)
    by_columns = checked_csr(offsets, rows, values, checked_shape(list(shape)[::-1]), 0)
    return SparseSource(MAT, by_columns.transposed(), 0, reading.options.duplicates)


def _in_hdf5(reading: Reading, file: Any) -> Iterator[tuple[str, _Variable]]:
    """MATLAB stores by columns, so its axes are HDF5's in reverse."""
    from voxwave.io.formats.hdf5.reader import DatasetSource, is_array

    def dense(path: str, kind: str) -> Source:
        source: Source = Reversed(DatasetSource(reading, tree.find(file, path), MAT))
        return Retyped(source, np.dtype(bool), 0) if kind == "logical" else source

    def sparse(path: str, shape: Shape) -> Source:
        parts = (tree.find(file, f"{path}/{name}") for name in ("jc", "ir", "data"))
        offsets, rows, values = (
            np.zeros(0) if one is None else DatasetSource(reading, one, MAT).load() for one in parts
        )
        return _sparse(offsets.astype(np.int64), rows.astype(np.int64), values, shape, reading)

    for path, node in tree.walk(file):
        name = path.replace("/", ".")
        kind = str(tree.attribute(node, "MATLAB_class"))
        if hasattr(node, "filename"):
            yield name, _Variable((), f"link to {node.filename}", partial(dense, path, ""))
        elif (rows := tree.attribute(node, "MATLAB_sparse")) is not None:
            if not is_array(offsets := tree.find(file, f"{path}/jc")):
                raise FormatError(f"the MATLAB file is damaged: the matrix {name} has no columns")
            shape = int(np.ravel(rows)[0]), offsets.size - 1
            yield name, _Variable(shape, "sparse", partial(sparse, path, shape))
        elif is_array(node) and kind in _TYPES and not tree.attribute(node, "MATLAB_empty"):
            yield name, _Variable(node.shape[::-1], kind, partial(dense, path, kind))
