"""Writing a Zarr 3 store: two small documents, and a file a chunk.

A cluster's worker renames each chunk into place, so that repeating a write does no harm.
No folder above the array's is ever made, so a writer that outlives its run leaves nothing.
"""

import json
import math
import os
import threading
import zlib
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, Shape, ceil_div, cells, index_of, intersect, size_of, whole
from voxwave.data.cf.writing import dataset_of, value_attributes
from voxwave.io.cache import SegmentCache
from voxwave.io.formats.shared.conventions import json_fill_attributes, scaling_attributes
from voxwave.io.formats.shared.record import KEY, record_of
from voxwave.io.formats.zarr.attributes import (
    channel_attributes,
    image_attributes,
    is_also_an_image,
    is_dataset,
    own_attributes,
)
from voxwave.io.formats.zarr.nodes import is_store
from voxwave.io.formats.zarr.ome_axes import dimension_names, stored_order
from voxwave.io.formats.zarr.pyramid import Levels, write_halved
from voxwave.io.formats.zarr.variables import write_variable
from voxwave.io.publish.staging import lost_output
from voxwave.io.sink import Sink
from voxwave.system.parallel import in_parallel

_CODECS = {
    "none": [],
    "zlib": [{"name": "gzip", "configuration": {"level": 1}}],
    "zstd": [{"name": "zstd", "configuration": {"level": 1, "checksum": True}}],
}


@dataclass(frozen=True)
class StoredArray:
    """All that a process needs in order to write chunks."""

    store: str
    folder: str
    shape: Shape
    dtype: np.dtype
    chunks: Shape
    #: For each stored axis, the description's.
    order: tuple[int, ...]
    compress: str


def create_store(
    path: str, description: Description, chunks: Shape, compress: str, levels: Levels
) -> "ZarrSink":
    """Start a store at ``path``, which must lie in a folder that is there for nothing else."""
    dtype = description.dtype
    if dtype.kind not in "biufc" or dtype.char in "gG":
        raise FormatError(f"a Zarr store cannot hold {dtype}; write an NPY file")
    if is_dataset(description, levels.number):
        order = tuple(range(len(chunks)))
        array = StoredArray(path, path, description.shape, dtype, chunks, order, compress)
        sink = _create_dataset(array, description)
        if levels.number != 1:
            sink.warnings = (
                f"OME-Zarr cannot hold the axes {description.axes}, so the output has one level",
            )
        return sink
    as_image = stored_order(description)
    order = as_image or tuple(range(len(chunks)))
    array = StoredArray(path, path, description.shape, dtype, chunks, order, compress)
    own = own_attributes(description, order)
    if not as_image:
        sink = _create_array(array, description, own)
        sink.warnings = (
            f"OME-Zarr cannot hold the axes {description.axes or 'of a scalar'}, so the output is "
            f"a plain Zarr array",
        )
        return sink
    images = levels.of(description)
    takes_means = levels.takes_means(description)
    paths = [str(number) for number in range(len(images))]
    attributes = image_attributes(description, order, paths, takes_means) | own
    _write_node(path, _group(attributes))
    sinks = [_create_array(replace(array, folder=os.path.join(path, "0")), description, {})]
    for number, image in enumerate(images[1:], 1):
        coarser = replace(
            array,
            folder=os.path.join(path, str(number)),
            shape=image.shape,
            chunks=tuple(map(min, chunks, image.shape)),
        )
        sinks.append(_create_array(coarser, image, {}))
        sinks[-2].next_level = sinks[-1], image, takes_means
    sinks[0].image = description, attributes
    return sinks[0]


def _create_dataset(array: StoredArray, description: Description) -> "ZarrSink":
    dataset = dataset_of(description)
    attributes = {}
    if is_also_an_image(description, dataset.dimensions):
        attributes = image_attributes(description, array.order, [dataset.name], takes_means=False)
    _write_node(array.store, _group(attributes))
    for variable in dataset.variables:
        write_variable(array.store, variable)
    # As text, since xarray could not save anything else as NetCDF.
    own = json.dumps(record_of(description, is_whole=True, dimensions=dataset.dimensions))
    array = replace(array, folder=os.path.join(array.store, dataset.name))
    sink = _create_array(array, description, dataset.attributes | {KEY: own}, dataset.dimensions)
    sink.image = (description, attributes) if attributes else None
    return sink


def _create_array(
    array: StoredArray,
    description: Description,
    attributes: dict[str, Any],
    names: tuple[str, ...] = (),
) -> "ZarrSink":
    dtype = array.dtype
    order = array.order
    order_of_bytes = {"configuration": {"endian": "little"}} if dtype.itemsize > 1 else {}
    grid = {"chunk_shape": [array.chunks[axis] for axis in order]}
    document = {
        # A reader knows by this order, FIRST_KEYS, that no chunk was left out.
        "node_type": "array",
        "zarr_format": 3,
        "shape": [array.shape[axis] for axis in order],
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": grid},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": [0.0, 0.0] if dtype.kind == "c" else dtype.type(0).item(),
        "codecs": [{"name": "bytes", **order_of_bytes}, *_CODECS[array.compress]],
        "attributes": value_attributes(description)
        | attributes
        | scaling_attributes(description)
        | json_fill_attributes(description),
        **({"dimension_names": names or dimension_names(description, order)} if order else {}),
    }
    _write_node(array.folder, document | {"storage_transformers": []})
    return ZarrSink(array)


def _write_node(folder: str, document: dict[str, Any]) -> None:
    os.mkdir(folder)
    _write_document(folder, document)


def _group(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"attributes": attributes, "zarr_format": 3, "node_type": "group"}


def _write_document(folder: str, document: dict[str, Any]) -> None:
    with open(os.path.join(folder, "zarr.json"), "w") as file:
        file.write(json.dumps(document, indent=2))


class ZarrSink(Sink):
    """An array being written. A chunk that comes in parts waits in memory until it is whole."""

    is_parallel = True
    #: In a pyramid: its sink, its description, and whether it takes means.
    next_level: tuple["ZarrSink", Description, bool] | None = None
    #: For the finest level of an image: its description, and the attributes of its group.
    image: tuple[Description, dict[str, Any]] | None = None

    def __init__(self, array: StoredArray, is_shared: bool = False) -> None:
        self.array = array
        self._is_shared = is_shared
        self._lock = threading.Lock()
        #: By a chunk's box: its samples so far, and how many are missing.
        self._waiting: dict[Box, tuple[HostArray, list[int]]] = {}

    def write(self, box: Box, data: HostArray) -> None:
        def add(chunk: Box) -> None:
            common = intersect(chunk, box)
            if common == chunk:
                stored = data[index_of(chunk, box)].transpose(self.array.order)
                self._store(chunk, np.ascontiguousarray(stored, self.array.dtype.newbyteorder("<")))
                return
            with self._lock:
                if chunk not in self._waiting:
                    self._waiting[chunk] = self._empty_chunk(chunk)
                samples, missing = self._waiting[chunk]
            samples[index_of(common, chunk)] = data[index_of(common, box)]
            with self._lock:
                missing[0] -= size_of(common)
                if missing[0]:
                    return
                del self._waiting[chunk]
            self._store(chunk, samples.transpose(self.array.order))

        in_parallel(add, cells(box, self.array.chunks))

    def finish(self) -> None:
        """Check that no chunk was removed, which would read as zeros, and write the next level."""
        array = self.array
        expected = math.prod(map(ceil_div, array.shape, array.chunks)) + 1  # with its zarr.json
        found = sum(len(files) for _, _, files in os.walk(array.folder))
        if found < expected or not all(map(is_store, (array.store, array.folder))):
            raise lost_output()
        if self.next_level:  # read back, since other machines may have written the chunks
            from voxwave.io.formats.zarr.choosing import open_store

            sink, image, takes_means = self.next_level
            with open_store(array.folder, None, SegmentCache()) as finer:
                write_halved(finer, sink, image, sink.array.chunks, takes_means)
            sink.finish()
        if self.image:
            self._add_channels(*self.image)

    def _add_channels(self, description: Description, attributes: dict[str, Any]) -> None:
        if channels := channel_attributes(description, self._sampled_range):
            attributes["ome"]["omero"] = {"channels": channels}
            _write_document(self.array.store, _group(attributes))

    def _sampled_range(self, channel: int) -> tuple[float, float]:
        """Return the range of a channel's values in its first chunk and in its middle one."""
        from voxwave.io.formats.zarr.choosing import open_store

        ends = []
        array = self.array
        with open_store(array.folder, None, SegmentCache()) as stored:
            axis = stored.description.axes.find("C")
            for share in 0, 0.5:
                starts = (
                    int(n * share) // side * side
                    for n, side in zip(array.shape, array.chunks, strict=True)
                )
                box = [
                    range(at, min(at + side, n))
                    for at, side, n in zip(starts, array.chunks, array.shape, strict=True)
                ]
                if axis >= 0:
                    box[axis] = range(channel, channel + 1)
                values = stored.load(tuple(box)).real
                if (values := values[np.isfinite(values)]).size:
                    ends += [float(values.min()), float(values.max())]
        return min(ends, default=0.0), max(ends, default=1.0)

    def __reduce__(self) -> tuple[Any, ...]:
        return ZarrSink, (self.array, True)

    def _empty_chunk(self, chunk: Box) -> tuple[HostArray, list[int]]:
        array = self.array
        inside = size_of(intersect(chunk, whole(self.array.shape)))
        allocate = np.empty if inside == size_of(chunk) else np.zeros
        stored = allocate(
            [array.chunks[axis] for axis in array.order], array.dtype.newbyteorder("<")
        )
        return stored.transpose(np.argsort(array.order)), [inside]

    def _store(self, chunk: Box, samples: HostArray) -> None:
        array = self.array
        key = ["c", *(str(chunk[axis].start // array.chunks[axis]) for axis in array.order)]
        path = os.path.join(array.folder, *key)
        data = _encoded(samples.reshape(-1).view(np.uint8), array.compress)
        try:
            self._place(data, path)
        except FileNotFoundError:
            for depth in range(1, len(key)):
                with suppress(FileExistsError):
                    os.mkdir(os.path.join(array.folder, *key[:depth]))
            self._place(data, path)

    def _place(self, data: bytes | bytearray | memoryview, path: str) -> None:
        # Renames between folders take turns, so one machine alone does without them.
        beside = os.path.join(os.path.dirname(self.array.store), f".{os.urandom(8).hex()}")
        with open(beside if self._is_shared else path, "wb") as file:
            file.write(data)
        if self._is_shared:
            os.replace(beside, path)


def _encoded(data: HostArray, compress: str) -> bytes | bytearray | memoryview:
    if compress == "none":
        return data.data
    if compress == "zstd":
        # imagecodecs cannot add the checksum that shows damage.
        from numcodecs import Zstd  # type: ignore[import-untyped]

        return cast(bytes, Zstd(level=1, checksum=True).encode(data))
    return zlib.compress(data.data, 1, wbits=31)
