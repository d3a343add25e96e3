"""A dataset of an HDF5 file as a source."""

import math
import os
import zlib
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory, require_sane_expansion, require_sane_shape
from voxwave.core.regions import Box, cells, format_shape, index_of, intersect, whole
from voxwave.data.cf.variables import PLACING_ATTRIBUTES
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.formats.hdf5 import HDF5, tree
from voxwave.io.formats.hdf5.compound import with_declared_fields
from voxwave.io.formats.hdf5.dimensions import described, is_only_a_dimension, is_resaved, record_in
from voxwave.io.formats.hdf5.fills import default_fill, may_hold
from voxwave.io.formats.shared.conventions import NAMES, is_unsigned, with_conventions
from voxwave.io.plain_array import RawArray, require_bytes
from voxwave.io.read_options import ReadOptions
from voxwave.system.parallel import in_parallel

_DEFLATE = 1
_SHUFFLE = 2
# Python takes too long over smaller chunks, so those are left to the library.
_LEAST_OWN_CHUNK_BYTES = 2**16


def open_hdf5(reading: Reading) -> Source:
    h5py = tree.library()
    with tree.damage_as_errors(), ExitStack() as cleanup:
        file = cleanup.enter_context(tree.open_file(reading))
        nodes = {
            path: node
            for path, node in tree.walk(file)
            if isinstance(node, h5py.ExternalLink)
            or (is_array(node) and not is_only_a_dimension(node))
        }
        select = reading.options.select
        if select is not None and is_array(named := tree.find(file, select := select.strip("/"))):
            nodes[select] = named
        contents = {path: summary(node) for path, node in nodes.items()}
        key = choose_array(select, contents, _likely(nodes))
        dataset = tree.find(file, key)
        source = DatasetSource(reading, dataset, HDF5)
        if not dataset.dtype.names:
            source.description = described(source.description, dataset)
        found = _with_declared_values(source, dataset, reading.options)
        if len(contents) > 1:
            found.contents = contents
            found.selected = key
        cleanup.pop_all()
    return found


def _with_declared_values(source: Source, dataset: Any, options: ReadOptions) -> Source:
    given = {name: one for name in NAMES if (one := tree.attribute(dataset, name)) is not None}
    dtype = source.description.dtype
    if dtype.names:
        return with_declared_fields(source, given, dataset.fillvalue, options.unscale)
    if record_in(dataset).get("spare_fill") and not is_resaved(dataset):
        given.pop("_FillValue", None)
    fill = default_fill(dtype)
    is_filled = (
        fill is not None
        and "_FillValue" not in given
        and not is_unsigned(given)  # The fill would lie amid the values.
        and dataset.fillvalue == fill
        and (options.is_stacked or may_hold(source, fill))
    )
    return with_conventions(source, given, fill if is_filled else None, options.unscale)


def is_array(node: Any) -> bool:
    """Of numbers, of records, or of text that has one length."""
    if not isinstance(node, tree.library().Dataset) or node.shape is None:
        return False
    try:
        return bool(node.dtype.kind in "biufcS" or node.dtype.names)
    except (TypeError, ValueError):  # a type that NumPy lacks
        return False


def summary(node: Any) -> str:
    if hasattr(node, "filename"):
        return f"a link to {node.filename}"
    return f"{format_shape(node.shape)} {'records' if node.dtype.names else node.dtype.name}"


def _likely(nodes: dict[str, Any]) -> list[str]:
    """Not the settings, nor the positions along an axis, unless there is nothing else."""
    datasets = {path: node for path, node in nodes.items() if not hasattr(node, "filename")}
    helpers = {
        name
        for node in datasets.values()
        for key in PLACING_ATTRIBUTES
        for name in str(tree.attribute(node, key)).replace(":", " ").split()
    }
    minor = {
        path
        for path, node in datasets.items()
        if node.size == 1
        or node.dtype.kind == "S"
        or node.is_scale
        or path.split("/")[-1] in helpers
    }
    return [path for path in nodes if path not in minor] or list(nodes)


class DatasetSource(Source):
    """h5py lets one thread read at a time, so plain and deflated samples are read beside it."""

    def __init__(self, reading: Reading, dataset: Any, found: Format) -> None:
        tree.require_own_storage(dataset)
        self._file = reading.file
        self._cache = reading.cache
        self._token = object()
        self._dataset = dataset
        self._hdf5 = dataset.file
        self.format = found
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
