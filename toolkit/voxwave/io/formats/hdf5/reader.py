"""A dataset of an HDF5 file as a source."""

import math
import os
import zlib
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory, require_sane_expansion, require_sane_shape
from voxwave.core.regions import Box, cells, index_of, intersect, whole
from voxwave.io.contract import Format, Reading, Source
from voxwave.io.formats.hdf5 import tree
from voxwave.io.plain_array import RawArray, require_bytes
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
        return bool(node.dtype.kind in "biufcS" or node.dtype.names)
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
        self._token = object()
        self._dataset = dataset
        self._hdf5 = dataset.file
        self.format = file_format
        shape = dataset.shape
        stored = dataset.dtype
        size = os.fstat(self._file.fileno()).st_size
        require_sane_shape(shape)
        # MATLAB and NetCDF name the parts of a complex number in their own ways.
        is_pair = stored.names in (("real", "imag"), ("re", "im")) and stored[0].kind in "iuf"
        dtype = np.result_type(stored[0], np.complex64) if is_pair else stored
        self.description = Description.bare(shape, dtype if dtype.names else np.dtype(dtype.str))
        require_sane_expansion(self.description.nbytes, size)
        self._stored = stored
        self._is_pair = is_pair
        self.chunks = dataset.chunks
        self.grain = (1,) * len(shape)
        self._raw = None
        settings = dataset.id.get_create_plist()
        self._filters = [settings.get_filter(n)[0] for n in range(settings.get_nfilters())]
        for number, code in enumerate(self._filters):
            if not tree.library().h5z.filter_avail(code):
                name = settings.get_filter(number)[3].decode(errors="replace") or code
                raise FormatError(
                    f"it is compressed with the plugin {name}, which is not installed; "
                    "set HDF5_PLUGIN_PATH, or repack it with h5repack -f GZIP=1"
                )
        # Such as integers of 12 bits, which the library converts.
        is_plain = stored.kind in "iufc" and dataset.id.get_type() == tree.library().h5t.py_create(
            stored
        )
        self._reads_chunks = False
        if self.chunks:
            self.grain = tuple(max(min(pair), 1) for pair in zip(self.chunks, shape, strict=True))
            self.grain_bytes = math.prod(self.chunks) * stored.itemsize
            is_known = self._filters in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE])
            self._reads_chunks = (
                is_plain and is_known and self.grain_bytes >= _LEAST_OWN_CHUNK_BYTES
            )
        elif (
            is_plain
            and dataset.id.get_storage_size()
            and (offset := dataset.id.get_offset()) is not None
        ):
            require_bytes(offset + self.description.nbytes, size)
            self._raw = RawArray(self._file.fileno(), offset, shape, stored)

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
        with tree.damage_as_errors():
            return tree.read_box(self._dataset, box)

    def _chunk(self, cell: Box) -> HostArray:
        with tree.damage_as_errors():
            place = tuple(span.start for span in cell)
            if self._dataset.id.get_chunk_info_by_coord(place).byte_offset is not None:
                skipped, data = self._dataset.id.read_direct_chunk(place)
                if not skipped:
                    return self._decoded(data)
        return np.asarray(self._by_library(intersect(cell, whole(self.description.shape))))

    def _decoded(self, data: bytes) -> HostArray:
        if _DEFLATE in self._filters:
            stream = zlib.decompressobj()
            data = stream.decompress(data, self.grain_bytes + 1)
            if not stream.eof:
                raise ValueError("a chunk does not end where it should")
        raw: Any = np.frombuffer(data, np.uint8)
        if _SHUFFLE in self._filters:
            raw = np.stack(raw.reshape(self._stored.itemsize, -1), axis=1)
        return np.asarray(raw.view(self._stored).reshape(self.chunks))

    def close(self) -> None:
        self._hdf5.close()
        self._file.close()
