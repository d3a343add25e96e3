"""A dataset of an HDF5 file as a source."""

import math
import os
from functools import cached_property, partial
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory, require_sane_expansion, require_sane_shape
from voxwave.core.regions import Box, as_slice, cells, index_of, intersect, shape_of, whole
from voxwave.io.contract import Format, Reading, Source
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.plugins import filters_of
from voxwave.io.plain_array import PlainArray, require_bytes
from voxwave.system.parallel import in_parallel

_DEFLATE = 1
_SHUFFLE = 2
# Python takes too long over smaller chunks, so those are left to the library.
_LEAST_OWN_CHUNK_BYTES = 2**16


def is_array(node: Any) -> bool:
    """Return whether it is a dataset of numbers, of records, or of text that has one length."""
    if not isinstance(node, tree.library().Dataset) or node.shape is None:
        return False
    try:
        return bool(node.dtype.base.kind in "biufcS" or node.dtype.names)
    except (TypeError, ValueError):  # a type that NumPy lacks
        return False


class DatasetSource(Source):
    """One dataset, read by region.

    h5py lets one thread read at a time, so plain and deflated samples are read beside it.
    """

    def __init__(self, reading: Reading, dataset: Any, file_format: Format) -> None:
        tree.require_own_storage(dataset)
        self._file = reading.file
        self._cache = reading.cache
        # The cache knows a dataset again when it is opened a second time.
        self._token = (reading.file, dataset.name)
        self._dataset = dataset
        self._hdf5 = dataset.file
        self.format = file_format
        stored = dataset.dtype
        # Each element may be an array, whose axes h5py puts last.
        shape = dataset.shape + stored.shape
        size = os.fstat(self._file.fileno()).st_size
        require_sane_shape(shape)
        # MATLAB and NetCDF name the parts of a complex number in their own ways.
        is_pair = stored.names in (("real", "imag"), ("re", "im")) and stored[0].kind in "iuf"
        dtype = np.result_type(stored[0], np.complex64) if is_pair else stored.base
        self.description = Description.bare(shape, dtype if dtype.names else np.dtype(dtype.str))
        require_sane_expansion(self.description.nbytes, size)
        self._stored = stored
        self._is_pair = is_pair
        self.grain = (1,) * len(shape)
        self._raw = None
        self._filters = list(filters_of(dataset))
        # Others, such as integers of 12 bits, are converted by the library.
        h5t = tree.library().h5t
        is_plain = stored.kind in "iufc" and dataset.id.get_type() == h5t.py_create(stored)
        self._reads_chunks = False
        if dataset.chunks:
            self.chunks = dataset.chunks + stored.shape
            self.grain = tuple(max(min(pair), 1) for pair in zip(self.chunks, shape, strict=True))
            self.grain_bytes = math.prod(dataset.chunks) * stored.itemsize
            is_known = self._filters in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE])
            self._reads_chunks = (
                is_plain and is_known and self.grain_bytes >= _LEAST_OWN_CHUNK_BYTES
            )
        elif is_plain and dataset.id.get_storage_size():
            offset = dataset.id.get_offset()
            if offset is not None:
                require_bytes(offset + self.description.nbytes, size)
                self._raw = PlainArray(self._file.fileno(), offset, shape, stored)

    def read(self, box: Box, out: HostArray) -> None:
        def copy(cell: Box) -> None:
            common = intersect(cell, box)
            chunk = self._cache.get(
                (self._token, cell), self.grain_bytes, partial(self._chunk, cell)
            )
            out[index_of(common, box)] = chunk[index_of(common, cell)]

        require_memory(3 * self.grain_bytes, "decoding one chunk")
        if self._raw:
            self._raw.read(box, out)
        elif self._reads_chunks:
            in_parallel(copy, cells(box, self.grain))
        elif self._is_pair:
            parts = self._by_library(box)
            out.real, out.imag = (parts[name] for name in self._stored.names)
        else:
            out[...] = self._by_library(box)

    def _by_library(self, box: Box) -> Any:
        rank = len(box) - self._stored.ndim
        with tree.damage_as_errors():
            elements: Any = tree.read_box(self._dataset, box[:rank])
        return elements[..., *map(as_slice, box[rank:])]

    def _chunk(self, cell: Box) -> HostArray:
        inside = intersect(cell, whole(self.description.shape))
        is_at_edge = shape_of(inside) != self.chunks
        data = self._stored_chunk(cell)
        # A writer may leave the chunks at the edges unfiltered, and nothing marks those.
        may_be_unfiltered = self._filters and is_at_edge and len(data) == self.grain_bytes
        if not data or may_be_unfiltered:
            return np.asarray(self._by_library(inside))
        with tree.damage_as_errors():
            return self._decoded(data)

    @cached_property
    def _has_chunks(self) -> bool:
        return bool(self._dataset.id.get_storage_size())

    def _stored_chunk(self, cell: Box) -> bytes:
        """Return a chunk's bytes, or none if it is unwritten, unreadable or skipped a filter."""
        try:
            if not self._has_chunks:  # h5py would then reserve memory for a random size.
                return b""
            with tree.library_lock():
                skipped, data = self._dataset.id.read_direct_chunk(tuple(s.start for s in cell))
        except (OSError, RuntimeError, ValueError):
            return b""
        return b"" if skipped else data

    def _decoded(self, data: bytes) -> HostArray:
        raw: Any = np.frombuffer(data, np.uint8)
        if _DEFLATE in self._filters:
            from imagecodecs import deflate_decode

            # It is over twice as fast as zlib, and never fills more than the buffer.
            raw = np.empty(self.grain_bytes, np.uint8)
            if len(deflate_decode(data, out=raw)) != self.grain_bytes:
                raise ValueError("a chunk does not end where it should")
        if _SHUFFLE in self._filters:
            raw = np.stack(raw.reshape(self._stored.itemsize, -1), axis=1)
        return np.asarray(raw.view(self._stored).reshape(self.chunks))

    def close(self) -> None:
        self._hdf5.close()
        self._file.close()
