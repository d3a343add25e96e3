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
    index_of,
    intersect,
    shape_of,
    whole,
)
from voxwave.data.cf.variables import StoredVariable
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import Source, changed_input, stamp
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.conventions import with_plain_markers
from voxwave.io.formats.shared.record import KEY
from voxwave.io.formats.zarr.describing import Described, read_attributes, record_in
from voxwave.io.formats.zarr.nodes import DOCUMENTS, FIRST_KEYS, Node, is_store, read_node
from voxwave.io.formats.zarr.plain import PlainChunks
from voxwave.io.formats.zarr.variables import read_uncompressed
from voxwave.io.plain_array import PlainArray, read_exactly
from voxwave.io.registry import format_named
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_MOST_STAMPS = 2**15
# Smaller chunks are read several at a time, since each call of the package takes about 0.5 ms.
_LEAST_READ_BYTES = 2**18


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
        if PlainChunks.of(node.document):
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


def image_of(array: Node) -> tuple[Node | None, int]:
    """Return the OME-Zarr group that has this array as a level, if any, and which level it is."""
    folder, inner = os.path.split(os.path.realpath(array.path))
    for _ in range(2):
        if is_store(folder) and (group := read_node(folder)):
            levels = [os.path.normpath(level) for level in group.levels]
            if inner in levels:
                return group, levels.index(inner)
        inner = os.path.join(os.path.basename(folder), inner)
        folder = os.path.dirname(folder)
    return None, 0


class ZarrSource(Source):
    format = format_named("zarr")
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
        self._plain = plain = PlainChunks.of(node.document)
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
        image, level = image_of(node)
        group = os.path.dirname(os.path.realpath(node.path))
        lookup = partial(_variable, group, cache) if is_store(group) else None
        if is_bare:
            described = Described(bare, tuple(range(len(shape))), [])
        else:
            described = read_attributes(bare, node, image, level, lookup)
        self.description = described.description
        self.order = described.order
        self._has_every_chunk = _has_every_chunk(node, image)
        self.warnings = tuple(described.warnings)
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
        """Return a chunk's path, and stamp it. Those read first have the longest time to change."""
        path = os.path.join(self._path, key)
        if len(self.stamps) < _MOST_STAMPS and path not in self.stamps:
            self.stamps[path] = stamp(path)
        return path

    def _stored(self, box: Box) -> Box:
        return tuple(box[self.order.index(axis)] for axis in range(len(box)))

    def _read_raw(self, array: PlainChunks, box: Box, out: HostArray) -> bool:
        """Read a box in one chunk. Return False to leave a missing or damaged one to zarr."""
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
                    PlainArray(file.fileno(), 0, chunks, dtype).read(part, target)
                return True
        return False

    def _chunk_paths(self, stored: Box) -> dict[str, str]:
        """Return the paths of the chunks that a box touches, by their keys."""
        indices = _indices(stored, self._array.shards or self._array.chunks)
        return {
            key: self._watched(key) for key in map(self._array.metadata.encode_chunk_key, indices)
        }

    def _refuse_lost_chunks(self, paths: dict[str, str]) -> None:
        """Raise for a lost chunk, which would pass for an empty one that a store may leave out."""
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

    def _decode_plain(self, array: PlainChunks, stored: Box) -> HostArray | None:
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
        if self._plain and self._plain.codec:
            decoded = self._decode_plain(self._plain, stored)
            if decoded is not None:
                return decoded.transpose(self.order)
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
    """Read a part in one call, since with many threads small reads would queue for the GIL."""
    strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    first, last = (int(np.dot([span[end] for span in part], strides)) for end in (0, -1))
    size = last - first + dtype.itemsize
    require_memory(size, "reading one chunk")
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
