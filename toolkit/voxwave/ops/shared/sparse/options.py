"""The options and operands that the sparse operations have in common."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from voxwave.core.blocks import as_block
from voxwave.core.errors import DTypeError, ParameterError
from voxwave.core.inputs import HeldArray, Input, Opener, Operand
from voxwave.core.limits import require_memory
from voxwave.core.regions import Shape
from voxwave.core.units import whole_number
from voxwave.data.array import Array
from voxwave.data.sparse import SparseMatrix, as_sparse
from voxwave.ops.shared.calling import Argument


def _count(name: str, given: Any) -> int:
    if not hasattr(given, "__index__") or given < 1:
        raise ParameterError(f"{name} must be a whole number from 1, not {given!r}")
    return int(given)


def _amount(name: str, given: Any) -> float:
    if not (hasattr(given, "__float__") and 0 <= given < math.inf):
        raise ParameterError(f"{name} must be finite and not negative, not {given}")
    return float(given)


def _shape(name: str, given: Any) -> Shape:
    listed = given
    if isinstance(given, str):
        listed = given.replace("x", ",").split(",")
    elif isinstance(given, int):
        listed = [given]
    lengths = tuple(whole_number(one, 1, 2**62) or 0 for one in listed)
    if not all(lengths):
        raise ParameterError(f"{name} must be whole numbers from 1, as in 64,64, not {given}")
    return lengths


Count = Annotated[int, _count]
#: It is finite, and not negative.
Amount = Annotated[float, _amount]
Sizes = Annotated[Shape, _shape]


def check_shape_has_axes(shape: Shape | None, axes: Any) -> None:
    if axes is None and shape is not None:
        raise ParameterError(
            "--shape is that of each image's result; name the images' axes too, as in --axes yx, "
            "or --axes 0 for a vector"
        )


@dataclass(frozen=True)
class Ones(Operand):
    """The vector of ``--ones``, as long as one axis of the matrix."""

    matrix: Operand
    axis: int

    def open(self, opener: Opener) -> Input:
        A = opener.shared(self.matrix).description
        length = A.shape[self.axis]
        require_memory(length * A.dtype.itemsize, f"a vector of {length} ones")
        return HeldArray(np.broadcast_to(A.dtype.type(1), (length,)))


def matrix_argument(A: SparseMatrix) -> Argument:
    """Return the stand-in for a function's matrix, which is its first operand."""
    return A._remembered("argument", lambda: Argument(1, A._description))


def as_floats(name: str, given: Any) -> Any:
    if isinstance(given, SparseMatrix) or hasattr(given, "tocoo"):  # as a vector in Matrix Market
        return as_sparse(given).to_dense()
    values = given if isinstance(given, Array) else as_block(given)
    if values.dtype.kind not in "fc":
        raise DTypeError(
            f"{name} must hold floats, not {values.dtype}, whose products could overflow or be "
            f"mistaken for indices; convert it, as in {name}.astype('float32')"
        )
    return values
