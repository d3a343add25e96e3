"""What an HDF5 file holds, counting an array and its coordinates as one."""

import posixpath
from typing import Any

from voxwave.data.cf.variables import PLACING_ATTRIBUTES
from voxwave.io.formats.hdf5.dimensions import ONLY_A_DIMENSION
from voxwave.io.formats.hdf5.tree import attribute, decoded_name, library


def list_arrays(path: str) -> list[str]:
    h5py = library()
    arrays: list[str] = []
    parts: set[str] = set()

    def visit(stored_name: str | bytes, node: Any) -> None:
        name = decoded_name(stored_name)
        if "MATLAB_sparse" in node.attrs:
            arrays.append(name)
            parts.update(f"{name}/{part}" for part in ("data", "ir", "jc"))
        elif isinstance(node, h5py.Dataset):
            if not _is_dimension(node):
                arrays.append(name)
            for key in PLACING_ATTRIBUTES:
                named = str(attribute(node, key) or "").split()
                parts.update(posixpath.join(posixpath.dirname(name), one) for one in named)

    with h5py.File(path, "r", locking=False) as file:
        file.visititems(visit)
    return [name for name in arrays if name not in parts]


def _is_dimension(dataset: Any) -> bool:
    """Return whether it is a scale that an array uses, or one without values."""
    is_bare = str(attribute(dataset, "NAME")).startswith(ONLY_A_DIMENSION)
    return bool(dataset.is_scale) and (is_bare or "REFERENCE_LIST" in dataset.attrs)
