"""The spmv step: its options, and whether they ask for one product or for one an image."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.inputs import HeldArray, Input, Opener, Operand
from voxwave.core.limits import require_memory
from voxwave.core.regions import Shape
from voxwave.core.step import BoundStep, Pairing
from voxwave.core.units import whole_number
from voxwave.ops.shared.options import (
    AxisKeys,
    Flag,
    Precision,
    StepWithOptions,
)
from voxwave.ops.spmv.images import MultiplyImages
from voxwave.ops.spmv.iteration import Iteration
from voxwave.ops.spmv.product import Product, parse_factor
from voxwave.ops.spmv.vectors import Multiply

# This many iterations are tried where a tolerance is given without a limit.
_DEFAULT_LIMIT = 1000


def _iterations(name: str, given: Any) -> int:
    if not hasattr(given, "__index__") or given < 1:
        raise ParameterError(f"{name} must be a whole number from 1, not {given!r}")
    return int(given)


def _tolerance(name: str, given: Any) -> float:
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


@dataclass(frozen=True, kw_only=True)
class Spmv(StepWithOptions):
    matrix: Operand
    y: Operand | None
    alpha: Annotated[complex, parse_factor]
    beta: Annotated[complex, parse_factor] | None
    transpose: Flag
    adjoint: Flag
    transpose_x: Flag
    adjoint_x: Flag
    iterations: Annotated[int, _iterations] | None
    normalize: Flag
    tolerance: Annotated[float, _tolerance] | None
    axes: AxisKeys | None
    shape: Annotated[Shape, _shape] | None
    precision: Precision | None
    #: Whether to compute the residuals even without a tolerance, as a preview needs them.
    is_traced: bool = False

    def check(self) -> None:
        if self.axes is None and self.shape is not None:
            raise ParameterError("--shape is that of each image's result, so it needs --axes")
        is_for_vectors = self.product.transposes_x or self.normalize or self.tolerance is not None
        if self.axes is not None and is_for_vectors:
            raise ParameterError(
                "--axes takes neither --transpose-x, --adjoint-x, --normalize nor --tolerance"
            )

    @property
    def product(self) -> Product:
        return Product(
            alpha=self.alpha,
            beta=1.0 if self.beta is None else self.beta,
            transposes=self.transpose or self.adjoint,
            conjugates=self.adjoint,
            transposes_x=self.transpose_x or self.adjoint_x,
            conjugates_x=self.adjoint_x,
            precision=self.precision,
        )

    @property
    def first_column(self) -> str | None:
        # Without --axes, every column of a table is a vector.
        return "never" if self.axes is None else None

    @property
    def operands(self) -> list[Operand]:
        return [self.matrix, self.y] if self.y else [self.matrix]

    def pairing(self, operand: int) -> Pairing:
        return Pairing.ALL if operand == 1 and not self.product.transposes_x else Pairing.NONE

    def bind(self, source: Description, *others: Description) -> BoundStep:
        limit = self.iterations or (1 if self.tolerance is None else _DEFAULT_LIMIT)
        iteration = Iteration(limit, self.normalize, self.tolerance, self.is_traced)
        if self.axes is None:
            return Multiply(self.product, iteration).bind(source, *others)
        images = MultiplyImages(self.product, iteration, self.axes, self.shape or ())
        return images.bind(source, *others)


@dataclass(frozen=True)
class Ones(Operand):
    """The x of ``--ones``."""

    step: Spmv

    def open(self, opener: Opener) -> Input:
        A = opener.shared(self.step.matrix).description
        length = self.step.product.shape(A)[1]
        require_memory(length * A.dtype.itemsize, f"a vector of {length} ones")
        return HeldArray(np.broadcast_to(A.dtype.type(1), (length,)))
