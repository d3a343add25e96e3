"""From the options of spmv to its step: one product, or one for each image of a stack."""

from dataclasses import replace
from typing import Any

from voxwave.core.inputs import Operand
from voxwave.core.step import Step
from voxwave.ops.spmv.images import images_step
from voxwave.ops.spmv.iteration import Iteration
from voxwave.ops.spmv.product import make_product
from voxwave.ops.spmv.step import Multiply


def spmv_step(
    *,
    matrix: Operand,
    y: Operand | None,
    iterations: Any,
    normalize: bool,
    tolerance: Any,
    axes: Any,
    shape: Any,
    is_traced: bool = False,
    **factors: Any,
) -> Step:
    iteration = Iteration.parse(iterations, normalize, tolerance)
    product = make_product(**factors)
    if axes is None and shape is None:
        return Multiply(matrix, y, product, replace(iteration, is_traced=is_traced))
    return images_step(
        matrix=matrix, y=y, product=product, iteration=iteration, axes=axes, shape=shape
    )
