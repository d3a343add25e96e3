"""Fast filters, transforms, resampling and sparse products, on NumPy, CuPy and files.

Only the names in ``__all__`` are public. They load on first use, so that importing
voxwave costs nothing.
"""

from importlib import import_module

# typing is slow to import for a call that a warm server takes.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from voxwave.core.errors import (
        ComplexOrderError,
        ConvergenceError,
        DeviceError,
        DTypeError,
        FileError,
        FormatError,
        ParameterError,
        ShapeError,
        VoxwaveError,
        VoxwaveWarning,
    )
    from voxwave.core.units import Quantity
    from voxwave.data.array import Array
    from voxwave.data.sparse import SparseMatrix
    from voxwave.data.table import Table
    from voxwave.io.api import read, write
    from voxwave.ops.affine.api import affine
    from voxwave.ops.align.api import align
    from voxwave.ops.calc.api import calc
    from voxwave.ops.compare.api import compare
    from voxwave.ops.deconvolve.api import deconvolve
    from voxwave.ops.eigen.api import eigen
    from voxwave.ops.fft.api import fft
    from voxwave.ops.filter.api import filter
    from voxwave.ops.interp.api import interp
    from voxwave.ops.label.api import label
    from voxwave.ops.log.api import log
    from voxwave.ops.median.api import median
    from voxwave.ops.morph.api import morph
    from voxwave.ops.peaks.api import peaks
    from voxwave.ops.reduce.api import reduce
    from voxwave.ops.smooth.api import separable, smooth
    from voxwave.ops.solve.api import solve
    from voxwave.ops.spmv.api import spmv
    from voxwave.ops.spots.api import Spots, spots

__version__ = "0.2.0"

__all__ = [
    "Array",
    "ComplexOrderError",
    "ConvergenceError",
    "DTypeError",
    "DeviceError",
    "FileError",
    "FormatError",
    "ParameterError",
    "Quantity",
    "ShapeError",
    "SparseMatrix",
    "Spots",
    "Table",
    "VoxwaveError",
    "VoxwaveWarning",
    "affine",
    "align",
    "calc",
    "compare",
    "deconvolve",
    "eigen",
    "fft",
    "filter",
    "interp",
    "label",
    "log",
    "median",
    "morph",
    "peaks",
    "read",
    "reduce",
    "separable",
    "smooth",
    "solve",
    "spmv",
    "spots",
    "write",
]

_HOMES = {
    **{name: "core.errors" for name in __all__ if name.endswith(("Error", "Warning"))},
    "separable": "ops.smooth.api",
    **dict.fromkeys(("read", "write"), "io.api"),
    "Array": "data.array",
    "Quantity": "core.units",
    "SparseMatrix": "data.sparse",
    "Spots": "ops.spots.api",
    "Table": "data.table",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'voxwave' has no attribute {name!r}")
    home = _HOMES.get(name, f"ops.{name}.api")
    value = globals()[name] = getattr(import_module(f"voxwave.{home}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
