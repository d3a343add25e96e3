"""Writing one chunked dataset, with dimension scales that make the file NetCDF-4 too."""

import json
import zlib
from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.core.axes import ALL_UNLABELLED
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Kind
from voxwave.core.regions import Box, Shape, cells, index_of, intersect, whole
from voxwave.data.cf.writing import dataset_of
from voxwave.io.formats.hdf5.fills import copy_samples, default_fill, spare_value
from voxwave.io.formats.hdf5.tree import chunk_groups, library, library_lock
from voxwave.io.formats.hdf5.variables import write_variables
from voxwave.io.formats.shared.conventions import scaling_attributes
from voxwave.io.formats.shared.record import KEY, record_of
from voxwave.io.publish.destination import Destination
from voxwave.io.sink import Sink
from voxwave.system.parallel import in_parallel


class _GuardedFile:
    """A file that keeps a failed write for ``check``, since the library may crash after one."""

    def __init__(self, destination: Destination) -> None:
        self._file = open(destination.file.fileno(), "r+b", buffering=0, closefd=False)  # noqa: SIM115
        self._failure: OSError | None = None
        self.seek = self._file.seek
        self.tell = self._file.tell
        self.read = self._file.read
        self.readinto = self._file.readinto

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        try:
            while rest and not self._failure:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            self._failure = error
        return len(data)

    def truncate(self, size: int) -> None:
        try:
            self._file.truncate(size)
        except OSError as error:
            self._failure = self._failure or error

    def flush(self) -> None:
        """Nothing is buffered."""

    def check(self) -> None:
        if self._failure:
            raise self._failure


class Hdf5Sink(Sink):
    is_parallel = True

    def __init__(
        self,
        destination: Destination,
        description: Description,
        chunks: Shape,
        compress: str,
        is_netcdf: bool,
    ) -> None:
        h5py = library()
        dtype = description.dtype
        shape = description.shape
        if dtype.kind not in "biufcS" or dtype.char in "gG":
            raise FormatError(f"an HDF5 dataset cannot hold {dtype}; write an NPY file")
        # This may raise, and must then leave no file open in the library.
        self._dataset = dataset_of(description)
        self._target = _GuardedFile(destination)
        self._file = h5py.File(self._target, "w", rdcc_nbytes=0)
        self._chunks = chunks if shape and description.size else None
        self._deflates = compress == "zlib" and bool(self._chunks)
        self._description = description
        self._shape = shape
        self._dtype = dtype
        self._data = self._create(self._dataset.name, dtype)
        #: What NetCDF's readers would mask, since the dataset declares no marker of its own.
        self._masked = None
        if is_netcdf and description.metadata.nodata is None:
            self._masked = default_fill(dtype)
        self._holds_masked = False

    def _create(self, name: str, dtype: DType) -> Any:
        h5py = library()
        settings: dict[str, Any] = (
            {"compression": "gzip", "compression_opts": 1} if self._deflates else {}
        )
        if self._chunks and not self._deflates:
            # With their places settled first, the order in which blocks come changes no byte.
            settings["dcpl"] = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            settings["dcpl"].set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            settings["fill_time"] = "never"
        return self._file.create_dataset(name, self._shape, dtype, chunks=self._chunks, **settings)

    def _describe(self, spare_fill: float | None) -> None:
        description = self._description
        dtype = self._data.dtype
        own = record_of(description, is_whole=True, dimensions=self._dataset.dimensions)
        if spare_fill is not None:
            own["spare_fill"] = True
        self._data.attrs.update({KEY: json.dumps(own), **scaling_attributes(description)})
        if description.metadata.kind is Kind.MASK and dtype in (np.bool_, np.int8):
            self._data.attrs["dtype"] = np.bytes_("bool")  # by which xarray knows a mask
        fill = description.metadata.nodata if spare_fill is None else spare_fill
        if fill is not None and dtype.kind in "iuf":
            self._data.attrs["_FillValue"] = np.array([fill], dtype)
        for axis, name in enumerate(self._dataset.dimensions):
            if description.axes[axis] not in ALL_UNLABELLED:
                self._data.dims[axis].label = name
        write_variables(self._data, self._dataset)

    def _unmask(self) -> float | None:
        """Return a fill that no sample has. If there is none, widen the type instead."""
        if (spare := spare_value(self._data)) is not None:
            return spare
        if self._dtype.itemsize == 8:
            raise FormatError(f"NetCDF's readers would take {self._masked} as missing; write .h5")
        name = self._dataset.name
        wide = self._create(f"wide {name}", np.dtype(f"i{2 * self._dtype.itemsize}"))
        copy_samples(self._data, wide)
        del self._file[name]
        self._file.move(wide.name, name)
        self._data = wide
        return None

    def write(self, box: Box, data: HostArray) -> None:
        def store(chunk: Box) -> None:
            common = intersect(chunk, box)
            part = data[index_of(common, box)]
            if common != intersect(chunk, whole(self._shape)):
                self._data[index_of(common)] = part
                return
            if common != chunk:
                part = np.pad(
                    part, [(0, len(a) - len(b)) for a, b in zip(chunk, common, strict=True)]
                )
            packed: Any = np.ascontiguousarray(part, self._dtype).reshape(-1).view(np.uint8)
            packed = zlib.compress(packed, 1) if self._deflates else packed
            with library_lock():
                self._data.id.write_direct_chunk(tuple(span.start for span in chunk), packed)

        if self._masked is not None and (data == self._masked).any():
            self._holds_masked = True
        if self._chunks:
            for group in chunk_groups(box, self._chunks):
                in_parallel(store, cells(group, self._chunks))
        elif data.size:
            self._data[()] = data
        self._target.check()

    def finish(self) -> None:
        self._describe(self._unmask() if self._holds_masked else None)
        self._file.close()
        self._target.check()

    def close(self) -> None:
        with suppress(Exception):  # of a file that is thrown away
            self._file.close()
