"""Filters that work around missing samples, on the GPU.

The valid samples are filtered, with 0 for the others, and so is their mask. The result is the first
divided by the second, which are its weights. For a volume on a card with tensor cores, columns.cu
and tensor_cores.cu do all that in two passes. Elsewhere the steps around the two filters are
expressions.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape
from voxwave.cuda.kernels import Launch
from voxwave.cuda.runtime import describe_gpu, load_cupy
from voxwave.ops.shared.expressions.gpu import Compiled
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.separable import launches, tensor_cores
from voxwave.ops.shared.separable.kernel_parameters import Weighing, padded
from voxwave.ops.shared.separable.stage import Pass

_MASK = np.dtype(bool)


class Fused(NamedTuple):
    columns: Launch
    planes: Launch
    #: The shape of the sums and of the weights between the two.
    between: Shape

    def __call__(self, block: Block, out: Block) -> None:
        device = block.data.device_id
        sums = load_cupy().empty(self.between, out.dtype)
        weights = load_cupy().empty(self.between, out.dtype)
        self.columns(device, block, sums, weights)
        self.planes(device, sums, weights, out)


#: ``fused``, or a cache in front of it.
Planner = Callable[[tuple[Pass, ...], Shape, DType, DType, Weighing, int], Fused | None]


def fused(
    passes: tuple[Pass, ...],
    shape: Shape,
    source: DType,
    real: DType,
    weighing: Weighing,
    device: int,
) -> Fused | None:
    """Return the two launches, if they take these passes. That never depends on the block."""
    gpu = describe_gpu(device)
    if len(passes) != 3 or source.kind != "f" or source.itemsize > real.itemsize:
        return None
    deep, down, across = passes
    if across.stage.axis != len(shape) - 1:
        return None
    if not tensor_cores.takes_planes(down.stage, across.stage, real, gpu, weighs=True):
        return None
    # columns.cu takes a constant that is not finite for a missing sample, like any other.
    if deep.stage.mode == "constant" and math.isfinite(deep.smooth_fill):
        down = down._replace(total_fill=math.fsum(deep.stage.taps))
    else:
        down = down._replace(smooth_fill=0.0)
    columns = launches.column_launch(deep, shape, source, real, True, True, weighing)
    if columns is None:
        return None
    after = deep.result_shape(shape)
    planes = tensor_cores.plane_launch(down, across, after, real, False, gpu, True, weighing)
    return Fused(columns, planes, padded(after))


def valid_samples(block: Block) -> Block:
    """Return the mask of the finite samples."""
    if block.dtype.kind not in "fc":
        return load_cupy().ones(block.shape, _MASK)
    valid = load_cupy().empty(block.shape, _MASK)
    _is_finite(block.dtype).evaluate([block], valid, False)
    return valid


def zeroed(block: Block, valid: Block) -> Block:
    """Return the block with 0 for each sample that is not valid."""
    if block.dtype.kind != "f":
        return block
    result = load_cupy().empty(block.shape, block.dtype)
    _or_zero(block.dtype).evaluate([block, valid], result, False)
    return result


def divide(sums: Block, weights: Block, valid: Block, weighing: Weighing) -> None:
    """Turn the sums into the result. ``valid`` is the mask at their places."""
    arrays = [sums, weights, valid] if weighing.keeps_gaps else [sums, weights]
    _quotient(sums.dtype, weighing).evaluate(arrays, sums, False)


def _array(number: int, dtype: DType) -> Term:
    return Term("array", dtype, (), number)


def _number(value: float, dtype: DType) -> Term:
    return Term("number", dtype, (), dtype.type(value))


def _widened(dtype: DType) -> Term:
    """Return the first array in a type that expressions compute in."""
    wide = np.promote_types(dtype, np.float32)
    return _array(0, dtype) if wide == dtype else Term("cast", wide, (_array(0, dtype),))


@lru_cache
def _is_finite(dtype: DType) -> Compiled:
    return Compiled(Term("isfinite", _MASK, (_widened(dtype),)))


@lru_cache
def _or_zero(dtype: DType) -> Compiled:
    value = _widened(dtype)
    chosen = Term("where", value.dtype, (_array(1, _MASK), value, _number(0, value.dtype)))
    return Compiled(Term("cast", dtype, (chosen,)))


@lru_cache
def _quotient(real: DType, weighing: Weighing) -> Compiled:
    mean = Term("divide", real, (_array(0, real), _array(1, real)))
    result = Term("multiply", real, (mean, _number(weighing.gain, real)))
    if weighing.keeps_gaps:
        result = Term("where", real, (_array(2, _MASK), result, _number(np.nan, real)))
    return Compiled(result)
