"""The variables of a MATLAB file up to version 7, which SciPy loads whole."""

import math
import os
import warnings
from collections.abc import Iterator
from functools import partial
from io import BytesIO
from typing import IO, Any, NamedTuple

import numpy as np
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatlabFunction, MatlabOpaque

from voxwave.core.csr import Csr
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory, require_sane_expansion
from voxwave.core.regions import Shape
from voxwave.io.formats.matlab import elements
from voxwave.io.formats.matlab.variables import (
    TYPES,
    Container,
    Member,
    Variable,
    matrix_of_columns,
    unreadable_object,
)

#: SciPy's names for the classes whose members it can read.
_CONTAINERS = ("struct", "cell", "object")
_CLASSES = {np.dtype(dtype).name: kind for kind, dtype in TYPES.items()}


class Entry(NamedTuple):
    """What a file says of a variable before its values."""

    name: str
    shape: Shape
    kind: str
    #: Level 4 has no elements.
    element: elements.Element | None = None


def entries(file: IO[bytes]) -> list[Entry]:
    """List the variables one by one, since SciPy cannot list a file that holds an object."""
    header = os.pread(file.fileno(), elements.HEADER_BYTES, 0)
    if 0 in header[:4]:
        return [Entry(*listed) for listed in whosmat(file)]
    found = []
    for element in elements.variables_of(file):
        if element.is_object:
            name, class_name = element.object_names()
            found.append(Entry(name, (), class_name))
        else:
            name, shape, kind = whosmat(BytesIO(header + element.head))[0]
            # SciPy calls a sparse matrix of truth values logical.
            found.append(Entry(name, shape, "sparse" if element.is_sparse else kind, element))
    # MATLAB keeps the contents of all objects in one more variable, which SciPy names so.
    return [entry for entry in found if entry.name != "__function_workspace__"]


def members(file: IO[bytes], only: str | None) -> Iterator[tuple[str, Member]]:
    """Yield each variable. If one is named, no other container is loaded to look into it."""
    for entry in entries(file):
        if entry.kind in TYPES or entry.kind == "sparse":
            yield entry.name, Variable(entry.shape, entry.kind, partial(_load_array, file, entry))
        elif entry.kind not in _CONTAINERS:
            yield entry.name, unreadable_object(entry.kind)
        elif only in (None, entry.name):
            yield entry.name, _load_container(file, entry)


def _load_array(file: IO[bytes], entry: Entry) -> HostArray | Csr:
    if entry.kind != "sparse":
        _require_room(file, entry, math.prod(entry.shape) * np.dtype(TYPES[entry.kind]).itemsize)
    if entry.element:
        entry.element.check()
    return _converted(_load(file, entry.name, as_in_matlab=False), entry.kind)


def _load_container(file: IO[bytes], entry: Entry) -> Member:
    """SciPy gives either MATLAB's types or the imaginary parts, so it takes both readings."""
    if entry.element:
        _require_room(file, entry, entry.element.unpacked_bytes)
        entry.element.check()
    stored = _load(file, entry.name, as_in_matlab=False)
    return _member(stored, _load(file, entry.name, as_in_matlab=True))


def _require_room(file: IO[bytes], entry: Entry, size: int) -> None:
    require_sane_expansion(size, os.fstat(file.fileno()).st_size)
    require_memory(3 * size, f"its variable {entry.name}")


def _load(file: IO[bytes], name: str, as_in_matlab: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):
        found = loadmat(file, variable_names=[name], mat_dtype=as_in_matlab, chars_as_strings=False)
    return found[name]


def _member(stored: Any, typed: Any) -> Member:
    if hasattr(stored, "tocsc"):
        return Variable(stored.shape, "sparse", partial(_converted, stored, "sparse"))
    if isinstance(stored, MatlabOpaque):
        *_, class_name, _ = stored.item()  # The last field points to its contents.
        is_bytes = isinstance(class_name, bytes)
        return unreadable_object(class_name.decode("latin-1") if is_bytes else str(class_name))
    if isinstance(stored, MatlabFunction) or not isinstance(stored, np.ndarray):
        return None
    if stored.dtype.names:
        fields = {name: _in_order(stored[name], typed[name]) for name in stored.dtype.names}
        return Container(stored.shape, fields)
    if stored.dtype.kind == "O":
        return Container(stored.shape, {"": _in_order(stored, typed)})
    if kind := _CLASSES.get(typed.real.dtype.name):
        return Variable(stored.shape, kind, partial(_converted, stored, kind))
    return None


def _in_order(stored: Any, typed: Any) -> list[Member]:
    return list(map(_member, stored.ravel("F"), typed.ravel("F")))


def _converted(values: Any, kind: str) -> HostArray | Csr:
    if hasattr(values, "tocsc"):
        columns = values.tocsc()
        return matrix_of_columns(columns.indptr, columns.indices, columns.data, columns.shape)
    # MATLAB stores whole doubles in the smallest integers that hold them.
    dtype = np.dtype(TYPES[kind])
    if values.dtype.kind == "c":
        dtype = np.result_type(dtype, np.complex64)
    return np.asarray(values, dtype)
