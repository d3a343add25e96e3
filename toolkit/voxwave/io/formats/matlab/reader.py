"""Opening a MATLAB file, and choosing the array that is its data."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import IO

from voxwave.core.csr import Csr
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HeldArray
from voxwave.core.regions import format_shape
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.damage import damage_reported
from voxwave.io.formats.hdf5 import HDF5, tree
from voxwave.io.formats.matlab.elements import HEADER_BYTES
from voxwave.io.formats.matlab.variables import TYPES, Member, Variable, arrays_in, may_be_the_data
from voxwave.io.formats.sparse.source import SparseSource

# In version 7.3, HDF5's signature ends here.
_SIGNATURE_BYTES = 520
#: It yields a file's variables, and may leave out all but the one that is named.
_Members = Callable[[str | None], Iterator[tuple[str, Member]]]


class _Held(HeldArray, Source):
    """An array that was loaded whole."""


def open_matlab(reading: Reading, file_format: Format) -> Source:
    with ExitStack() as cleanup:
        cleanup.enter_context(reading.file)
        if not _is_hdf5(reading.file):
            from voxwave.io.formats.matlab.before_7_3 import members

            with _damage_as_errors():
                return _chosen(partial(members, reading.file), reading, file_format)
        from voxwave.io.formats.matlab.version_7_3 import Variables

        with _damage_as_errors():
            file = cleanup.enter_context(tree.open_file(reading))
            source = _chosen(Variables(reading, file, file_format).members, reading, file_format)
        if not isinstance(source, _Held | SparseSource):
            cleanup.pop_all()  # The source reads by region, and closes the file itself.
        return source


def several_variables(path: str) -> list[str]:
    """Return what the file holds, unless that is one plain array."""
    from voxwave.io.formats.matlab.before_7_3 import entries

    with open(path, "rb") as file:
        if _is_hdf5(file):
            return HDF5.several_arrays(path)
        found = entries(file)
    if len(found) > 1:
        return [entry.name for entry in found]
    plain = (*TYPES, "sparse", "char")
    return [f"the {entry.kind} {entry.name}" for entry in found if entry.kind not in plain]


def _damage_as_errors() -> AbstractContextManager[None]:
    return damage_reported("the MATLAB file is damaged or cut short")


def _is_hdf5(file: IO[bytes]) -> bool:
    """Whether it is of version 7.3. A file that ends before that can be told is refused."""
    start = os.pread(file.fileno(), _SIGNATURE_BYTES, 0)
    needed = _SIGNATURE_BYTES if start.startswith(b"MATLAB 7.3") else HEADER_BYTES
    if start.startswith(b"MAT") and len(start) < needed:
        raise FormatError("the MATLAB file is cut short within its header; copy or save it again")
    return HDF5.recognises(start)


def _chosen(members: _Members, reading: Reading, file_format: Format) -> Source:
    options = reading.options
    variables, select = _listed(members, options.select)
    contents = {name: _summary(one) for name, one in variables.items()}
    likely = [name for name, one in variables.items() if may_be_the_data(one)] or list(variables)
    # info shows the first, so it should be one that can be read.
    likely.sort(key=lambda name: variables[name].shape is None)
    if options.wants_matrix:
        likely = [name for name in likely if variables[name].kind == "sparse"] or likely
    key = choose_array(select, contents, likely)
    loaded = variables[key].load()
    if isinstance(loaded, Source):
        source = loaded
    elif isinstance(loaded, Csr):
        source = SparseSource(file_format, loaded, 0, options.duplicates)
    else:
        source = _Held(loaded)
        source.format = file_format
    if len(contents) > 1:
        source.contents = contents
        source.selected = key
    return source


def _listed(members: _Members, select: str | None) -> tuple[dict[str, Variable], str | None]:
    """Return the arrays, and ``select`` as they spell it. Any marks may part a name's words."""

    def arrays(only: str | None) -> dict[str, Variable]:
        return dict(one for name, member in members(only) for one in arrays_in(name, member))

    if wanted := _words(select or ""):
        variables = arrays(wanted[0])
        if select in variables:
            return variables, select
        for name in variables:
            if _words(name) == wanted:
                return variables, name
    return arrays(None), select


def _words(name: str) -> list[str]:
    return re.findall(r"\w+", name)


def _summary(variable: Variable) -> str:
    if variable.shape is None:
        return variable.kind
    return f"{format_shape(variable.shape)} {variable.kind}"
