"""What is done to a signal before its transform, on either device: frames, trend and window."""

import math
from typing import Any

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.choices import WINDOWS
from voxwave.core.errors import ParameterError
from voxwave.core.regions import spliced
from voxwave.ops.shared.fourier.transform import WINDOW_TERMS, Transform

_FLAT_TOP = (0.21557895, -0.41663158, 0.277263158, -0.083578947, 0.006947368)
# Beyond it, the Bessel function overflows.
_LARGEST_BETA = 700


def check_window(name: Any) -> None:
    kind, _, beta = str(name).partition(":")
    try:
        if name in WINDOWS or (kind == "kaiser" and 0 <= float(beta) <= _LARGEST_BETA):
            return
    except ValueError:
        pass
    raise ParameterError(
        f"window must be one of {', '.join(WINDOWS)}, or kaiser:BETA with BETA from 0 to "
        f"{_LARGEST_BETA}; not {name!r}"
    )


def window_values(name: str | None, length: int) -> Any:
    """Return the periodic window, in float64."""
    if name is None or length < 2:
        return np.ones(length)
    if name.startswith("kaiser"):
        return np.kaiser(length + 1, float(name.partition(":")[2]))[:-1]
    angles = 2 * np.pi * np.arange(length) / length
    terms = WINDOW_TERMS.get(name, _FLAT_TOP)
    return np.sum([term * np.cos(k * angles) for k, term in enumerate(terms)], axis=0)


def as_frames(values: Block, axis: int, frame: int, hop: int) -> Block:
    """Return a view in which the axis has become (frames, samples)."""
    count = (values.shape[axis] - frame) // hop + 1
    stride = values.strides[axis]
    shape = spliced(values.shape, axis, (count, frame))
    strides = spliced(values.strides, axis, (hop * stride, stride))
    if isinstance(values, np.ndarray):
        return np.lib.stride_tricks.as_strided(values, shape, strides, writeable=False)
    return array_module(values).ndarray(shape, values.dtype, values.data, strides)


def as_values(block: Block, has_pairs: bool, real: Any) -> Block:
    if block.dtype.kind == "c":
        return block.astype(np.result_type(real, np.complex64), copy=False)
    values = block.astype(real, copy=False)
    return values.view(np.result_type(real, np.complex64))[..., 0] if has_pairs else values


def tapered(values: Block, job: Transform, axes: list[int]) -> Block:
    xp = array_module(values)
    wide = np.result_type(values.dtype, np.float64)

    def along(axis: int, line: Any) -> Block:
        return xp.asarray(line, job.real).reshape(-1, *[1] * (values.ndim - axis - 1))

    if job.detrends:
        mean = values.mean(tuple(axes), wide, keepdims=True)
        # In two parts, or the mean's own rounding would be left in every sample.
        leading = mean.astype(values.dtype)
        values = values - leading
        values -= (mean - leading).astype(values.dtype)
    for axis in axes:
        # On a grid, the slopes along different axes are independent.
        if job.removes_slopes and (length := values.shape[axis]) > 1:
            ramp = along(
                axis, (np.arange(length) - (length - 1) / 2) / math.sqrt((length**2 - 1) / 12)
            )
            values -= ramp * (values * ramp).mean(tuple(axes), wide, keepdims=True).astype(
                values.dtype
            )
    for axis in axes:
        if job.window and values.shape[axis] > 1:
            values = values * along(axis, window_values(job.window, values.shape[axis]))
    return values
