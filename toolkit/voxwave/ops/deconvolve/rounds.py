"""The iteration on whole arrays, for the CPU, and for what the GPU's own kernels do not take.

The estimate is larger than the image by the PSF's reach, so that light from outside has a place to
come from. Each place is weighted by the part of its light that falls on valid samples, after
Bertero and Boccacci. The image lies at the start of the padded axes, and a sample's own place in
the estimate lies the PSF's radius further on.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu
from voxwave.core.regions import Box, Shape, index_of, slabs, whole
from voxwave.ops.shared.fourier.real import irfftn, quick_length, rfftn
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

#: A place of which the image sees less than this is left dark.
LEAST_WEIGHT = 1e-4
#: Momentum leaves this much of a value, since a value of 0 could never recover.
LEAST_SHARE = 0.25
#: Where the blurred guess is mere rounding, the ratio would have no bound.
LARGEST_RATIO = 1e3
_TILE = 2**16


@dataclass(frozen=True, eq=False)
class Problem:
    """All that images with one PSF share."""

    #: Its lengths are odd, and it sums to 1.
    psf: Any
    background: float
    iterations: int
    accelerates: bool

    @cached_property
    def radii(self) -> Shape:
        return tuple(length // 2 for length in self.psf.shape)

    def estimate_shape(self, image: Shape) -> Shape:
        return tuple(n + 2 * radius for n, radius in zip(image, self.radii, strict=True))

    def momentum(self, done: int) -> float:
        """Return the share of the last change that is added again, after so many rounds."""
        goes_on = self.accelerates and 0 < done < self.iterations
        return (done - 1) / (done + 2) if goes_on else 0.0


class Outcome(NamedTuple):
    has_negatives: bool = False
    #: The divergence of the data from the blurred guess, after each round but the last.
    fits: tuple[float, ...] = ()


def padded_shape(estimate: Shape) -> Shape:
    return tuple(map(quick_length, estimate))


def run(problem: Problem, images: Block, wanted: Box, out: Block, is_traced: bool) -> Outcome:
    """Fill ``out`` with a box of each image. The first axis of both counts the images."""
    xp = array_module(images)
    real = out.dtype
    shape = images.shape[1:]
    padded = padded_shape(problem.estimate_shape(shape))
    seen = (slice(None), *index_of(whole(shape)))
    flipped = xp.asarray(np.flip(problem.psf)[None].astype(real))
    transfer = _spectrum(flipped, padded)

    def convolved(values: Block, is_blur: bool) -> Block:
        spectrum = _spectrum(values, padded)

        def multiply(part: Block, gains: Block) -> None:
            part *= gains.conj() if is_blur else gains

        _in_tiles(multiply, spectrum, xp.broadcast_to(transfer, spectrum.shape))
        return _signal(spectrum, padded, shape if is_blur else padded)

    with np.errstate(all="ignore"):
        valid = xp.isfinite(images)
        data = xp.where(valid, images.astype(real), real.type(0))
        has_negatives = images.dtype.kind not in "bu" and bool((data < 0).any())
        data = xp.maximum(data - real.type(problem.background), 0) * valid
        gains = convolved(valid.astype(real), is_blur=False)
        gains = xp.where(gains > LEAST_WEIGHT, 1 / gains, real.type(0))
    # From a flat start, the first round needs no blur.
    estimate = xp.ones_like(gains)
    guess = xp.ones_like(gains)
    ratio = data
    fits = []
    for done in range(1, problem.iterations + 1):
        if done > 1:
            ratio = convolved(guess, is_blur=True)[seen]
            fit = _in_tiles(_divide_traced if is_traced else _divide, ratio, data, valid)
            fits += [math.fsum(fit)] if is_traced else []
        momentum = real.type(problem.momentum(done))

        def update(
            guess: Block, now: Block, factor: Block, gain: Block, by: Any = momentum
        ) -> None:
            following = xp.maximum(factor, 0, out=factor)
            following *= gain
            following *= guess
            guess[...] = following
            if by:
                guess += by * (following - now)
                xp.maximum(guess, real.type(LEAST_SHARE) * following, out=guess)
            now[...] = following

        _in_tiles(update, guess, estimate, convolved(ratio, is_blur=False), gains)
    pairs = zip(wanted, problem.radii, strict=True)
    out[...] = estimate[(slice(None), *(slice(s.start + r, s.stop + r) for s, r in pairs))]
    xp.copyto(out, real.type(np.nan), where=~valid[(slice(None), *index_of(wanted))])
    return Outcome(has_negatives, tuple(fits))


def _divide(blurred: Block, data: Block, valid: Block) -> None:
    """Replace the blurred guess by the data over it."""
    xp = array_module(blurred)
    least = xp.maximum(data / data.dtype.type(LARGEST_RATIO), np.finfo(data.dtype).tiny)
    xp.divide(data, xp.maximum(blurred, least, out=least), out=blurred)


def _divide_traced(blurred: Block, data: Block, valid: Block) -> float:
    xp = array_module(blurred)
    excess = (xp.maximum(blurred, 0) - data) * valid
    _divide(blurred, data, valid)
    excess += data * xp.log(xp.where(blurred > 0, blurred, data.dtype.type(1)))
    return float(excess.sum(dtype=np.float64))


def _in_tiles(work: Any, *arrays: Block) -> list[Any]:
    if on_gpu(arrays[0]):
        return [work(*arrays)]

    def run_tile(box: Box) -> Any:
        with np.errstate(all="ignore"):
            return work(*(array[index_of(box)] for array in arrays))

    return in_parallel(run_tile, slabs(whole(arrays[0].shape), _TILE))


def _spectrum(values: Block, padded: Shape) -> Block:
    axes = tuple(range(1, values.ndim))
    if on_gpu(values):
        return rfftn(values, padded, axes)
    import scipy.fft  # slow to import

    # Each axis is padded in its turn, so that no line of zeros is transformed.
    spectrum = scipy.fft.rfft(values, padded[-1], workers=cores())
    for axis in reversed(axes[:-1]):
        spectrum = scipy.fft.fft(spectrum, padded[axis - 1], axis, None, True, cores())
    return spectrum


def _signal(spectrum: Block, padded: Shape, kept: Shape) -> Block:
    """Return the inverse, or at least so much of each axis."""
    axes = tuple(range(1, spectrum.ndim))
    if on_gpu(spectrum):
        return irfftn(spectrum, padded, axes)
    import scipy.fft

    for axis in axes[:-1]:
        spectrum = scipy.fft.ifft(spectrum, None, axis, None, True, cores())
        spectrum = spectrum[(*[slice(None)] * axis, slice(kept[axis - 1]))]
    return scipy.fft.irfft(spectrum, padded[-1], overwrite_x=True, workers=cores())
