"""The solve step: its options, and the tolerance and types that follow from them."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from voxwave.core.choices import PRECONDITIONERS, SOLVERS
from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.inputs import Operand
from voxwave.core.step import BoundStep, Pairing
from voxwave.ops.shared.options import AxisKeys, Precision, StepWithOptions, one_of
from voxwave.ops.shared.sparse.options import Amount, Count, Sizes, check_shape_has_axes
from voxwave.ops.shared.sparse.product import Product
from voxwave.ops.solve.bound import SolveColumns, SolveImages, Task
from voxwave.ops.solve.solver import Request

_USUAL_TOLERANCE = 1e-8
_FLOAT32_TOLERANCE = 1e-4
_LEAST_SQUARES = ("auto", "direct", "lsmr")


@dataclass(frozen=True, kw_only=True)
class Solve(StepWithOptions):
    matrix: Operand
    start: Operand | None
    method: Annotated[str, one_of(SOLVERS)]
    tolerance: Amount | None
    iterations: Count | None
    damp: Amount | None
    precondition: Annotated[str, one_of(PRECONDITIONERS)] | None
    axes: AxisKeys | None
    shape: Sizes | None
    precision: Precision | None
    #: The ``--dtype`` that follows, so that the residual is that of the x that is written.
    stored: str | None = None
    mixes_values = True

    def check(self) -> None:
        check_shape_has_axes(self.shape, self.axes)
        if self.damp and self.method not in _LEAST_SQUARES:
            raise ParameterError("--damp is for least squares; give --method auto, direct or lsmr")
        if self.method == "direct" and self.iterations:
            raise ParameterError("--method direct does not iterate; leave --iterations out")

    @property
    def first_column(self) -> str | None:
        # Without --axes, every column of a table is a right-hand side.
        return "never" if self.axes is None else None

    @property
    def operands(self) -> list[Operand]:
        return [self.matrix, self.start] if self.start else [self.matrix]

    def pairing(self, operand: int) -> Pairing:
        return Pairing.ALL if operand == 1 else Pairing.NONE

    def bind(self, source: Description, *others: Description) -> BoundStep:
        A = others[0]
        start = others[1] if self.start else None
        if A.shape[0] != A.shape[1] and self.method not in _LEAST_SQUARES:
            raise ShapeError(
                f"{self.method} needs a square matrix, but this is {A.shape[0]}x{A.shape[1]}; "
                "--method auto or lsmr solves it as least squares"
            )
        product = Product(precision=self.precision)
        dtype = product.result_dtype(A, source.dtype, start.dtype if start else None)
        tolerance = self.tolerance
        if tolerance is None and not self.iterations:
            tolerance = _FLOAT32_TOLERANCE if self.precision == "float32" else _USUAL_TOLERANCE
        # Few systems reach a tolerance in float32, so that is used only where it is asked for.
        working = dtype if tolerance is None or self.precision else result_type(dtype, "float64")
        request = Request(self.method, tolerance, self.iterations, self.precondition)
        stored = source.metadata.stored_dtype if self.stored == "same" else self.stored
        rounded = None if stored is None or np.can_cast(dtype, stored) else np.dtype(stored)
        is_binding = self.tolerance is not None
        task = Task(request, self.damp or 0.0, A, working, dtype, is_binding, rounded)
        if self.axes is None:
            return SolveColumns(task, source, start)
        return SolveImages(task, source, start, self.axes, self.shape or ())
