"""HDF5, and NetCDF-4, which is a way of using it."""

import os

from voxwave.core.description import Description
from voxwave.io.contract import ChunkedFormat, Reading, Source, Writing
from voxwave.io.sink import Sink

_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def _signature_places(size: int) -> list[int]:
    """Return where it may lie: first, or after a user's block of a power of two from 512 on."""
    return [0, *(2**power for power in range(9, size.bit_length()))]


class _Hdf5(ChunkedFormat):
    holds_nodata = True
    holds_rate = True
    name = "hdf5"
    title = "an HDF5 file"
    extensions = (".h5", ".hdf5", ".nc", ".nc4", ".hdf", ".he5")
    in_folders = (*extensions, ".ims", ".nwb", ".nxs")
    compressions = ("zlib",)
    holds_series = True

    def recognises(self, start: bytes) -> bool:
        return any(start.startswith(_SIGNATURE, at) for at in _signature_places(len(start)))

    def recognises_further_on(self, fd: int) -> bool:
        places = _signature_places(os.fstat(fd).st_size)
        return any(os.pread(fd, len(_SIGNATURE), at) == _SIGNATURE for at in places)

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.hdf5.choosing import open_hdf5

        return open_hdf5(reading, self)

    def create(self, output: Writing, description: Description) -> Sink:
        from voxwave.io.formats.hdf5.writer import Hdf5Sink

        chunks = output.chunks or self.chunks(description, output.options.chunks, None)
        is_netcdf = output.name.lower().endswith((".nc", ".nc4"))
        return Hdf5Sink(output.destination, description, chunks, output.options.compress, is_netcdf)

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.hdf5.inventory import list_arrays

        names = list_arrays(path)
        return names if len(names) > 1 else []


HDF5 = _Hdf5()
