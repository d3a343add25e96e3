"""NetCDF-3, classic or with 64-bit offsets. Its results are written as NetCDF-4."""

from voxwave.io.contract import Reading, Source
from voxwave.io.formats.shared.instruments import ReadOnlyFormat


class _Netcdf3(ReadOnlyFormat):
    name = "netcdf3"
    title = "a NetCDF-3 file"
    #: Most are named .nc, which stands for NetCDF-4 in an output.
    extensions = (".nc3", ".cdf")
    results_are = "dataset"

    def recognises(self, start: bytes) -> bool:
        return start.startswith((b"CDF\1", b"CDF\2"))

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.netcdf3.reader import open_netcdf3

        return open_netcdf3(reading, self)

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.netcdf3.header import data_names, read_layouts

        with open(path, "rb") as file:
            names = data_names(read_layouts(file))
        return names if len(names) > 1 else []


NETCDF3 = _Netcdf3()
