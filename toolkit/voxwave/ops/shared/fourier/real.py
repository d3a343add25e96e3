"""Plain real transforms of a block on either device, for operations that compute by FFT."""

import math
from functools import lru_cache

import numpy as np

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.dtypes import DType
from voxwave.core.regions import Shape
from voxwave.cuda.runtime import load_cupy
from voxwave.ops.shared.fourier import gpu
from voxwave.ops.shared.fourier.transform import AxisTransform, Transform


def quick_length(least: int) -> int:
    """Return the next even length that has no prime factor over 7."""
    return next(n for n in range(least + least % 2, 2 * least + 3, 2) if not pow(210, 64, n))


def rfftn(values: Block, sizes: Shape, axes: Shape) -> Block:
    """Return the spectrum of float32 or float64 values, as ``scipy.fft.rfftn`` does."""
    if on_gpu(values):
        return _on_gpu(values, sizes, axes, is_inverse=False)
    import scipy.fft  # slow to import

    return scipy.fft.rfftn(values, sizes, axes)


def irfftn(spectrum: Block, sizes: Shape, axes: Shape) -> Block:
    """Return the signal, as ``scipy.fft.irfftn`` does. The spectrum may be overwritten."""
    if on_gpu(spectrum):
        return _on_gpu(spectrum, sizes, axes, is_inverse=True)
    import scipy.fft

    return scipy.fft.irfftn(spectrum, sizes, axes, overwrite_x=True)


def _on_gpu(block: Block, sizes: Shape, axes: Shape, is_inverse: bool) -> Block:
    cupy = load_cupy()
    block = cupy.ascontiguousarray(block)
    device = block.data.device_id
    program, shape, dtype = _plan(block.shape, block.dtype, sizes, axes, is_inverse, device)
    out = cupy.empty(shape, dtype)
    program.run(block, out)
    return out


# Planning takes longer than the kernels on a small array.
@lru_cache(maxsize=64)
def _plan(
    shape: Shape, dtype: DType, sizes: Shape, axes: Shape, is_inverse: bool, device: int
) -> tuple[gpu.Program, Shape, DType]:
    """Return the program, and the shape and the type of its result."""
    real = np.empty(0, dtype).real.dtype
    job = Transform(
        _axis_transforms(shape, sizes, axes, is_inverse),
        is_inverse,
        real=real,
        storage=real,
        spectrum="complex",
        shifts=False,
        window=None,
        detrends=False,
        framing=None,
    )
    lengths = {one.axis: job.results(one) for one in job.axes}
    result_shape = tuple(lengths.get(axis, length) for axis, length in enumerate(shape))
    result_type = real if is_inverse else np.result_type(real, np.complex64)
    return gpu.plan(job, shape, dtype, False, device), result_shape, result_type


def _axis_transforms(
    shape: Shape, sizes: Shape, axes: Shape, is_inverse: bool
) -> tuple[AxisTransform, ...]:
    lengths = {axis % len(shape): size for axis, size in zip(axes, sizes, strict=True)}
    *others, halved = lengths
    others.sort(reverse=True)
    transforms = []
    # The real signal is at one end: its axis goes first, or in an inverse last.
    for axis in [*others, halved] if is_inverse else [halved, *others]:
        length = lengths[axis]
        usable = length // 2 + 1 if is_inverse and axis == halved else length
        transforms.append(
            AxisTransform(
                axis,
                length,
                taken=min(shape[axis], usable),
                is_real=axis == halved,
                plan=None,
                scale=1 / length if is_inverse else 1.0,
                is_strided=math.prod(shape[axis + 1 :]) > 1,
            )
        )
    return tuple(transforms)
