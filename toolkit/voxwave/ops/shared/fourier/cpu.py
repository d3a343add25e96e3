"""fft on the CPU: scipy.fft on all cores, or the stages of a given plan."""

from typing import Any

import numpy as np
import scipy.fft

from voxwave.core.regions import Box, index_of, slabs, whole
from voxwave.ops.shared.fourier.stockham import run_stages
from voxwave.ops.shared.fourier.tapering import as_frames, as_values, tapered
from voxwave.ops.shared.fourier.transform import HALF_OVERFLOW, AxisTransform, Transform
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_TILE = 2**18


def transform(job: Transform, block: Any, has_pairs: bool) -> Any:
    """Return the transform's values, scaled and in their order, with any strides."""
    with np.errstate(all="ignore"):
        values = as_values(block, has_pairs, job.real)
        # The bins of frames lie one axis further on.
        axes = [(one, one.axis + bool(job.framing)) for one in job.axes]
        if job.framing:
            values = as_frames(values, job.axes[0].axis, *job.framing)
        rolled = [axis for one, axis in axes if job.shifts and not one.is_real]
        if job.is_inverse and rolled:
            values = np.fft.ifftshift(values, rolled)
        for one, axis in axes:
            values = values[(slice(None),) * axis + (slice(one.taken),)]
        values = tapered(values, job, [axis for _, axis in axes])
        for one, axis in axes:
            is_own = not np.may_share_memory(values, block) and values.flags.writeable
            values = _one_axis(values, one, axis, job.is_inverse, is_own)
        if rolled and not job.is_inverse:
            values = np.fft.fftshift(values, rolled)
    return values


def _one_axis(values: Any, one: AxisTransform, axis: int, is_inverse: bool, is_own: bool) -> Any:
    if one.plan is None:
        name = ("i" if is_inverse else "") + ("rfft" if one.is_real else "fft")
        unscaled, divided = ("forward", "backward") if is_inverse else ("backward", "forward")
        norm = {1 / one.length: divided, 1: unscaled}.get(one.scale, "ortho")
        return getattr(scipy.fft, name)(values, one.length, axis, norm, is_own, cores())
    given = np.moveaxis(values, axis, -1)
    lines = np.zeros((*given.shape[:-1], one.length), np.result_type(values, np.complex64))
    lines[..., : one.taken] = given
    if one.is_real and is_inverse:
        own_mirrors = [0] if one.length % 2 else [0, one.length // 2]
        lines.imag[..., own_mirrors] = 0
        lines[..., one.bins :] = lines[..., 1 : one.length - one.bins + 1][..., ::-1].conj()
    run_stages(lines.reshape(-1, one.length), one.plan, is_inverse)
    if one.scale != 1:
        lines *= one.scale
    if one.is_real:
        lines = lines.real if is_inverse else lines[..., : one.bins]
    return np.moveaxis(lines, -1, axis)


def store(job: Transform, values: Any, out: Any) -> bool:
    """Fill ``out`` with what is wanted of the values. Return whether one overflows float16."""

    def store_tile(box: Box) -> bool:
        index = index_of(box)
        with np.errstate(all="ignore"):
            part = _spectrum(values[index], job.spectrum)
            if out.ndim > values.ndim:
                part = np.stack([part.real, part.imag], axis=-1)
            out[index] = part
            if out.dtype != np.float16:
                return False
            return bool(((abs(part) >= HALF_OVERFLOW) & np.isfinite(part)).any())

    return any(in_parallel(store_tile, slabs(whole(values.shape), _TILE)))


def _spectrum(values: Any, kind: str) -> Any:
    if kind == "phase":
        return np.arctan2(values.imag + 0, values.real + 0)  # adding 0 drops the sign of a zero
    if kind == "power":
        return values.real**2 + values.imag**2
    if kind == "complex":
        return values
    return np.abs(values) if kind == "magnitude" else 20 * np.log10(np.abs(values))
