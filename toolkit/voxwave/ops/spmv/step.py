"""The spmv step: its options, and whether they ask for one product or for one an image."""

from dataclasses import dataclass
from typing import Annotated

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError
from voxwave.core.inputs import Operand
from voxwave.core.step import BoundStep, Pairing
from voxwave.ops.shared.options import (
    AxisKeys,
    Flag,
    Precision,
    StepWithOptions,
)
from voxwave.ops.shared.sparse.options import Amount, Count, Sizes, check_shape_has_axes
from voxwave.ops.shared.sparse.product import Product, parse_factor
from voxwave.ops.spmv.images import MultiplyImages
from voxwave.ops.spmv.iteration import Iteration
from voxwave.ops.spmv.vectors import Multiply

# This many iterations are tried where a tolerance is given without a limit.
_DEFAULT_LIMIT = 1000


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
    iterations: Count | None
    normalize: Flag
    tolerance: Amount | None
    axes: AxisKeys | None
    shape: Sizes | None
    precision: Precision | None
    #: Whether to compute the residuals even without a tolerance, as a preview needs them.
    is_traced: bool = False

    def check(self) -> None:
        check_shape_has_axes(self.shape, self.axes)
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
