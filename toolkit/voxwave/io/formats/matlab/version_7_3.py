"""The variables of a MATLAB 7.3 file. It is HDF5, with the axes of each array in reverse."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.csr import Csr
from voxwave.core.errors import FormatError
from voxwave.core.regions import Shape
from voxwave.io.contract import Format, Reading, Source
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.reader import DatasetSource, is_array
from voxwave.io.formats.matlab.variables import (
    TYPES,
    Container,
    Member,
    Variable,
    matrix_of_columns,
    unreadable_object,
)
from voxwave.io.views.base import Reversed
from voxwave.io.views.declared import Retyped

_DEEPEST = 100
_MOST_MEMBERS = 2**17
# MATLAB_object_decode has this value for an object of the old kind, which is stored as a struct.
_OLD_OBJECT = 2


class Variables:
    def __init__(self, reading: Reading, file: Any, file_format: Format) -> None:
        self._reading = reading
        self._file = file
        self._format = file_format
        self._h5py = tree.library()
        self._count = 0

    def members(self, only: str | None) -> Iterator[tuple[str, Member]]:
        """Yield each variable. If one is named, no other container is looked into."""
        for name, node in self._children(self._file).items():
            if only in (None, name) or str(tree.attribute(node, "MATLAB_class")) in TYPES:
                yield name, self._member(node, 0)

    def _children(self, group: Any) -> dict[str, Any]:
        """Return the nodes of a group. A link to another file is listed, but never followed."""
        found = {}
        # What cells and objects hold lies in groups whose names start with #.
        for name in sorted(name for name in group if not name.startswith("#")):
            link = group.get(name, getlink=True)
            if isinstance(link, self._h5py.ExternalLink):
                refuse = partial(tree.find, self._file, f"{group.name}/{name}".lstrip("/"))
                found[name] = Variable(None, f"link to {link.filename}", refuse)
            elif isinstance(link, self._h5py.HardLink):
                found[name] = group[name]
        return found

    def _member(self, node: Any, depth: int) -> Member:
        if depth > _DEEPEST:
            raise FormatError("the MATLAB file is damaged: a cell or struct contains itself")
        if isinstance(node, Variable):
            return node
        kind = str(tree.attribute(node, "MATLAB_class"))
        if tree.attribute(node, "MATLAB_empty"):
            return None
        if tree.attribute(node, "MATLAB_sparse") is not None:
            return self._sparse(node)
        if is_array(node) and kind in TYPES:
            return Variable(node.shape[::-1], kind, partial(self._open_dense, node, kind))
        if self._holds_references(node):
            return Container(node.shape[::-1], {"": self._referred_to(node, depth)})
        is_struct = tree.attribute(node, "MATLAB_object_decode") in (None, _OLD_OBJECT)
        if isinstance(node, self._h5py.Group) and is_struct:
            return self._struct(node, depth)
        return unreadable_object(kind)

    def _struct(self, group: Any, depth: int) -> Container:
        shape = (1, 1)
        fields = {}
        self._count_members(len(group))
        for name, node in self._children(group).items():
            # A field of a struct array is a list of references that, unlike a cell, has no class.
            if self._holds_references(node) and not tree.attribute(node, "MATLAB_class"):
                shape = node.shape[::-1]
                fields[name] = self._referred_to(node, depth)
            else:
                fields[name] = [self._member(node, depth + 1)]
        return Container(shape, fields)

    def _count_members(self, count: int) -> None:
        self._count += count
        if self._count > _MOST_MEMBERS:
            raise FormatError(
                f"its cells and structs have more than {_MOST_MEMBERS} members, which are too many "
                "to list; give --select for an array beside them, or save the data as one array"
            )

    def _holds_references(self, node: Any) -> bool:
        return isinstance(node, self._h5py.Dataset) and bool(self._h5py.check_ref_dtype(node.dtype))

    def _referred_to(self, dataset: Any, depth: int) -> list[Member]:
        tree.require_own_storage(dataset)
        self._count_members(dataset.size)
        references = np.ravel(dataset[()])
        return [self._member(self._file[one], depth + 1) if one else None for one in references]

    def _open_dense(self, dataset: Any, kind: str) -> Source:
        source: Source = Reversed(DatasetSource(self._reading, dataset, self._format))
        return Retyped(source, np.dtype(bool), 0) if kind == "logical" else source

    def _sparse(self, group: Any) -> Variable:
        offsets = tree.find(self._file, f"{group.name}/jc")
        if not is_array(offsets):
            raise FormatError(f"the MATLAB file is damaged: the matrix {group.name} has no columns")
        shape = int(np.ravel(tree.attribute(group, "MATLAB_sparse"))[0]), offsets.size - 1
        return Variable(shape, "sparse", partial(self._load_sparse, group.name, shape))

    def _load_sparse(self, path: str, shape: Shape) -> Csr:
        def part(name: str) -> Any:
            dataset = tree.find(self._file, f"{path}/{name}")
            if dataset is None:
                return np.zeros(0)
            return DatasetSource(self._reading, dataset, self._format).load()

        offsets = part("jc").astype(np.int64)
        return matrix_of_columns(offsets, part("ir").astype(np.int64), part("data"), shape)
