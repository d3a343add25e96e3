"""An array in a Zarr store as a source.

imagecodecs or the zarr package decodes chunks, and a cache serves the halos. Of a chunk that needs
no decoding, only the part that is wanted is read.
"""

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError, load_extra
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory, require_sane_shape
from voxwave.core.regions import (
    Box,
    Shape,
    cells,
    format_shape,
    index_of,
    intersect,
    shape_of,
    whole,
)
from voxwave.data.cf.variables import PLACING_ATTRIBUTES, StoredVariable
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import SeveralArrays, Source, changed_input, stamp
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.conventions import with_conventions, with_plain_markers
from voxwave.io.formats.shared.record import KEY
from voxwave.io.formats.zarr import ZARR
from voxwave.io.formats.zarr.attributes import read_attributes, record_in
from voxwave.io.formats.zarr.nodes import DOCUMENTS, FIRST_KEYS, Node, is_store, read_node
from voxwave.io.formats.zarr.plain import PlainArray
from voxwave.io.formats.zarr.variables import read_uncompressed
from voxwave.io.plain_array import RawArray, read_exactly
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# Smaller chunks are read several at a time, since each call of the package takes about 0.5 ms.
_MOST_STAMPS = 2**15
_LEAST_READ_BYTES = 2**18


def open_store(
    path: str, select: str | None, cache: SegmentCache, unscale: bool | None = None
) -> Source:
    root = read_node(path)
    assert root
    contents = dict(root.datasets())
    if root.levels:
        contents = {level: root.child(level) for level in root.levels[:1]} | contents
    variables = _variables(contents)
    if root.is_array and select is None:
        key = None
        node = root
    elif select is None and (root.levels or len(contents) == 1 or len(variables) == 1):
        key = variables[0] if len(variables) == 1 and not root.levels else next(iter(contents))
        node = contents[key]
    elif select and (found := _selected(root, select, contents)):
        key, node = found
    elif contents:
        raise SeveralArrays(select, {key: _summary(node) for key, node in contents.items()})
    else:
        raise FormatError(f"the store holds no array {select or ''}".strip())
    source = ZarrSource(node.main_array(), cache)
    if len(contents) > 1:
        source.contents = {name: _summary(node) for name, node in contents.items()}
        source.selected = key
    array = node.main_array()
    image = _image_of(array)[0]
    # In Zarr 2, xarray's _FillValue is the array's own.
    is_xarrays = array.document["zarr_format"] == 2 and array.dimensions
    is_others_image = image and not record_in(array, image)
    fill = array.document.get("fill_value") if is_xarrays and not is_others_image else None
    return with_conventions(source, array.attributes, fill, unscale)


def _variables(contents: dict[str, Node]) -> list[str]:
    """Return the arrays that do not merely say where the samples of another lie."""
    placing = {
        os.path.join(os.path.dirname(key), name)
        for key, node in contents.items()
        for attribute in PLACING_ATTRIBUTES
        for name in str(node.attributes.get(attribute, "")).replace(":", " ").split()
    }
    # xarray keeps the positions on each axis as an array of that axis's name.
    return [
        key
        for key, node in contents.items()
        if key not in placing and node.dimensions != [os.path.basename(key)]
    ]


def _variable(group: str, cache: SegmentCache, name: str) -> StoredVariable | None:
    is_within = name not in (".", "..") and not {"/", "\0"} & set(name)
    node = read_node(os.path.join(group, name)) if is_within else None
    if node is None or not node.is_array:
        return None
    shape = node.document.get("shape")
    dimensions = node.dimensions or []
    if not isinstance(shape, list) or len(dimensions) != len(shape):
        return None

    def load(box: Box) -> HostArray:
        if PlainArray.of(node.document):
            return ZarrSource(node, cache, is_bare=True).load(box)
        if (values := read_uncompressed(node)) is not None:
            return np.asarray(values[index_of(box)])
        with damage_reported(f"the coordinate {name} is damaged", "copy the store again"):
            return np.asarray(_open_array(node)[index_of(box)])

    attributes = node.attributes
    if node.document["zarr_format"] == 2 and dimensions != [name]:
        attributes = {"_FillValue": node.document.get("fill_value")} | attributes
    names = tuple(str(one or "") for one in dimensions)
    return StoredVariable(name, names, with_plain_markers(attributes), tuple(shape), load)


def _refuse_pickles(node: Node) -> None:
    codecs = [node.document.get(key) for key in ("codecs", "filters", "compressor")]
    if "pickle" in json.dumps(codecs).lower():
        raise FormatError("the array holds pickled objects, which are never loaded; save numbers")


def _open_array(node: Node) -> Any:
    _refuse_pickles(node)
    zarr = load_extra("zarr", "reading this Zarr array")
    with damage_reported("the Zarr array cannot be opened"):
        store = zarr.storage.LocalStore(node.path, read_only=True)
        array = zarr.open_array(store, mode="r", zarr_format=node.document["zarr_format"])
        np.array(array.chunks, int)
    return array


def _has_every_chunk(array: Node, image: Node | None) -> bool:
    """Return whether voxwave wrote the array. Others leave out chunks that hold only the fill."""
    holder = image or array
    own = record_in(array, image)
    if not own or array.document["zarr_format"] != 3:
        return False
    if "shape" in own:
        return tuple(array.document)[: len(FIRST_KEYS)] == FIRST_KEYS
    # The first release left no such sign, but it wrote neither of the things that xarray does.
    is_in_group = not image and is_store(os.path.dirname(os.path.realpath(array.path)))
    return not is_in_group and not holder.document.get("consolidated_metadata")


def _selected(root: Node, select: str, contents: dict[str, Node]) -> tuple[str, Node] | None:
    """A path, or else the number of a level."""
    key = select.strip("/")
    if key not in contents and key.isdecimal() and int(key) < len(root.levels):
        key = root.levels[int(key)]
    node = None if ".." in key.split("/") else read_node(os.path.join(root.path, key))
    return (key, node) if node and (node.is_array or node.levels) else None


def _summary(node: Node) -> str:
    document = node.main_array().document
    shape = document.get("shape")
    dtype = document.get("data_type") or document.get("dtype")
    return f"{format_shape(shape) if isinstance(shape, list) else 'damaged'} {dtype}"


def _image_of(array: Node) -> tuple[Node | None, int]:
    """The OME-Zarr group that has this array as a level, even if the array alone was named."""
    folder, inner = os.path.split(os.path.realpath(array.path))
    for _ in range(2):
        if is_store(folder) and (group := read_node(folder)):
            levels = [os.path.normpath(level) for level in group.levels]
            if inner in levels:
                return group, levels.index(inner)
        folder, inner = os.path.dirname(folder), os.path.join(os.path.basename(folder), inner)
    return None, 0


class ZarrSource(Source):
    format = ZARR
    stamps: dict[str, object]

    def __init__(self, node: Node, cache: SegmentCache, is_bare: bool = False) -> None:
        """With ``is_bare``, its attributes and the arrays beside it are not looked at."""
        if not node.is_array:
            raise FormatError("its OME-Zarr metadata is damaged: a level is no array")
        self._opened = time.time_ns()
        self.stamps = {f"{node.path}/{name}": stamp(f"{node.path}/{name}") for name in DOCUMENTS}
        _refuse_pickles(node)
        self._node = node
        self._path = node.path
        self._plain = plain = PlainArray.of(node.document)
        layout = plain or self._array
        shape = tuple(layout.shape)
        chunks = tuple(map(int, layout.chunks))
        dtype = plain.stored if plain else np.dtype(self._array.dtype)
        if dtype.kind not in "biufcUS":
            raise FormatError(f"a Zarr array of {dtype} cannot be read; save numbers")
        if len(chunks) != len(shape) or any(c < 1 <= n for c, n in zip(chunks, shape, strict=True)):
            raise FormatError(f"the Zarr array is damaged: chunks {chunks} for shape {shape}")
        require_sane_shape(shape)
        bare = Description.bare(shape, dtype)
        image, level = _image_of(node)
        group = os.path.dirname(os.path.realpath(node.path))
        lookup = partial(_variable, group, cache) if is_store(group) else None
        self.description, self.order, notes = (
            (bare, tuple(range(len(shape))), list[str]())
            if is_bare
            else read_attributes(bare, node, image, level, lookup)
        )
        self._has_every_chunk = _has_every_chunk(node, image)
        self.warnings = tuple(notes)
        self._cache = cache
        self._token = object()
        clipped = tuple(max(min(pair), 1) for pair in zip(chunks, shape, strict=True))
        self._raw = plain if plain and not plain.codec else None
        grouped = clipped if self._raw else _grouped(clipped, shape, dtype.itemsize)
        self.chunks = tuple(clipped[axis] for axis in self.order)
        self.grain = tuple(grouped[axis] for axis in self.order)
        self.grain_bytes = max(math.prod(chunks), math.prod(grouped)) * dtype.itemsize

    def read(self, box: Box, out: HostArray) -> None:
        def copy(cell: Box) -> None:
            cell = intersect(cell, whole(self.description.shape))
            common = intersect(cell, box)
            target = out[index_of(common, box)]
            if not (self._raw and self._read_raw(self._raw, common, target)):
                decode = partial(self._decode, cell)
                data = self._cache.get((self._token, cell), self.grain_bytes, decode)
                target[...] = data[index_of(common, cell)]

        in_parallel(copy, cells(box, self.grain))

    @cached_property
    def _array(self) -> Any:
        try:
            return _open_array(self._node)
        except (FormatError, OSError):
            self.require_unchanged()
            raise

    def _watched(self, key: str) -> str:
        """The path of a chunk about to be read. Those read first have the longest to change."""
        path = os.path.join(self._path, key)
        if len(self.stamps) < _MOST_STAMPS and path not in self.stamps:
            self.stamps[path] = stamp(path)
        return path

    def _stored(self, box: Box) -> Box:
        return tuple(box[self.order.index(axis)] for axis in range(len(box)))

    def _read_raw(self, array: PlainArray, box: Box, out: HostArray) -> bool:
        """A box within one chunk. False leaves a missing or damaged chunk to the package."""
        chunks = array.chunks
        dtype = array.stored
        pairs = list(zip(self._stored(box), chunks, strict=True))
        key = array.key(tuple(span.start // n for span, n in pairs))
        part = tuple(range(span.start % n, span.start % n + len(span)) for span, n in pairs)
        with suppress(FileNotFoundError), open(self._watched(key), "rb", 0) as file:
            if os.fstat(file.fileno()).st_size == math.prod(chunks) * dtype.itemsize:
                target = out.transpose(np.argsort(self.order))
                if cores() > 2:
                    target[...] = _read_span(file.fileno(), chunks, dtype, part)
                else:
                    RawArray(file.fileno(), 0, chunks, dtype).read(part, target)
                return True
        return False

    def _chunk_paths(self, stored: Box) -> dict[str, str]:
        """By their keys."""
        indices = _indices(stored, self._array.shards or self._array.chunks)
        return {
            key: self._watched(key) for key in map(self._array.metadata.encode_chunk_key, indices)
        }

    def _refuse_lost_chunks(self, paths: dict[str, str]) -> None:
        """They would pass for empty ones, which a store may leave out."""
        for key, path in paths.items():
            if os.path.exists(path):
                continue
            if os.path.islink(path):  # as git-annex leaves them for what is not fetched
                raise FormatError(
                    f"the chunk {key} is a link to nothing; fetch the store's content"
                )
            self.require_unchanged()
            folder = next(filter(Path.exists, Path(path).parents))
            if self._opened < folder.stat().st_mtime_ns <= time.time_ns():
                raise changed_input()
            if self._has_every_chunk:
                raise FormatError(
                    f"the chunk {key} is missing, though voxwave wrote every one; copy the store "
                    f"again, or, if a program emptied it, delete the attribute {KEY} in zarr.json"
                )

    def _decode_plain(self, array: PlainArray, stored: Box) -> HostArray | None:
        parts = list(cells(stored, array.chunks))
        data = np.empty(shape_of(stored) if len(parts) > 1 else 0, array.stored)
        for part in parts:
            index = tuple(span.start // n for span, n in zip(part, array.chunks, strict=True))
            if (chunk := array.decode(self._watched(array.key(index)))) is None:
                return None
            common = intersect(part, stored)
            if len(parts) <= 1:
                return np.asarray(chunk[index_of(common, part)])
            data[index_of(common, stored)] = chunk[index_of(common, part)]
        return data

    def _decode(self, cell: Box) -> HostArray:
        require_memory(3 * self.grain_bytes, "decoding one chunk")
        stored = self._stored(cell)
        if (
            self._plain
            and self._plain.codec
            and (plain := self._decode_plain(self._plain, stored)) is not None
        ):
            return plain.transpose(self.order)
        if self._plain and self._has_every_chunk:  # This needs no zarr package.
            keys = map(self._plain.key, _indices(stored, self._plain.chunks))
            self._refuse_lost_chunks({key: self._watched(key) for key in keys})
        array = self._array
        paths = self._chunk_paths(stored)
        start = ", ".join(str(span.start) for span in stored)
        with damage_reported(f"the chunk at ({start}) is damaged", "copy the store again"):
            data = np.asarray(array[index_of(stored)])
        self._refuse_lost_chunks(paths)
        return data.transpose(self.order)


def _indices(box: Box, chunks: Shape) -> Iterator[Shape]:
    """Yield the place in the grid of each chunk that a box touches."""
    for part in cells(box, chunks):
        yield tuple(span.start // n for span, n in zip(part, chunks, strict=True))


def _read_span(fd: int, shape: Shape, dtype: DType, part: Box) -> HostArray:
    """From its first sample to its last. With many threads, small reads would queue for the GIL."""
    strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    first, last = (int(np.dot([span[end] for span in part], strides)) for end in (0, -1))
    require_memory(size := last - first + dtype.itemsize, "reading one chunk")
    data = np.empty(size, np.uint8)
    read_exactly(fd, data.data, first)
    return np.ndarray(shape_of(part), dtype, data, strides=strides)


def _grouped(chunks: Shape, shape: Shape, itemsize: int) -> Shape:
    grain = list(chunks)
    while math.prod(grain) * itemsize < _LEAST_READ_BYTES:
        growing = [axis for axis, length in enumerate(shape) if grain[axis] < length]
        if not growing:
            break
        # Towards a cube, but planes that are stored apart stay apart for as long as they can.
        axis = min(reversed(growing), key=lambda axis: (chunks[axis] == 1, grain[axis]))
        grain[axis] = min(2 * grain[axis], shape[axis])
    return tuple(grain)
