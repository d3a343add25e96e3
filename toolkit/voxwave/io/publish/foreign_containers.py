"""What the containers hold that share the extensions of our outputs, but that no format reads."""

from voxwave.core.errors import FormatError
from voxwave.data.cf.variables import PLACING_ATTRIBUTES
from voxwave.io.formats.hdf5 import HDF5
from voxwave.io.formats.hdf5.tree import library
from voxwave.io.registry import format_of_extension


def several_unread_arrays(path: str) -> list[str]:
    """Answer as ``Format.several_arrays`` does, for a file without a signature that we know."""
    with open(path, "rb") as file:
        signature = file.read(4)
    if signature in (b"CDF\1", b"CDF\2"):
        names = _classic_variables(path)
        return names if len(names) > 1 else []
    if signature in (b"CDF\5", b"\x0e\3\x13\1"):
        raise FormatError("it is CDF-5 or HDF4")
    # HDF5's signature may follow a block of any length.
    if format_of_extension(path) is HDF5 and library().is_hdf5(path):
        return HDF5.several_arrays(path)
    return []


def _classic_variables(path: str) -> list[str]:
    """Return those of a NetCDF-3 file, without the coordinates."""
    from scipy.io import netcdf_file

    with netcdf_file(path) as file:
        parts = set(file.dimensions)
        for name in file.variables:
            for key in PLACING_ATTRIBUTES:
                parts.update(getattr(file.variables[name], key, b"").decode().split())
        return [name for name in file.variables if name not in parts]
