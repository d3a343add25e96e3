"""From a rough offset to a small fraction of a sample, by Newton's method.

It asks that frame − gain × reference − offset, on their overlap, be uncorrelated with the slopes of
a probe: the reference's smoothed relief. The frame's noise enters that linearly, so interpolating
it pulls no shift towards half samples, as it does in plain least squares. The probe fades out at
the edges of the overlap, so that light which stays in place sums to nothing.

A fine probe is best for sharp detail, and a coarse one for soft shapes under noise. Coarser ones
are tried only for the frames that a finer one leaves uncertain.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.blocks import Block, on_gpu
from voxwave.core.regions import Shape
from voxwave.ops.align import cpu, gpu
from voxwave.ops.align.smoothing import THIN, levelled_relief, smoothed_stack

_PROBE_SIGMA = 1.5
_PROBE_STEP = 3
# So high a level only tames hot pixels.
_PROBE_LEVEL = 30.0
_SCALES = (1, 2, 4)
# A shift whose standard error is below this needs no coarser probe.
_PRECISE = 0.04
# Uneven light pulls a coarse probe further. So it loses what is so many times as wide, its error
# must fall to this share of the finer one's, and its result must lie within so many such errors.
_LIGHT = 3
_GAIN = 0.8
_CONSISTENT = 3
# The probe fades over so many samples at each scale, or over this share of a narrow overlap.
_FADE = 12
_FADE_SHARE = 0.15
_MOST_ROUNDS = 10
# Newton's method squares the error, so a step this small leaves next to none.
_SETTLED = 0.03


class Refined(NamedTuple):
    offsets: Any
    quality: Any
    #: The standard error of the least certain axis. It is infinite where nothing settled.
    errors: Any


@dataclass(frozen=True, eq=False)
class Refinement:
    #: Both are (count, z, y, x), with one reference or one a frame.
    frames: Block
    references: Block
    #: Each frame's offset from the search, and how far from it the truth may lie on each axis.
    starts: Any
    leeway: Any
    #: The mean of each frame.
    levels: Any
    #: Whether each axis may shift. Only the last ``dims`` can.
    is_free: Any
    dims: int

    def run(self, chosen: Any) -> Refined:
        """Refine the chosen frames. Where no probe settles, the search's offset stands."""
        count = len(self.frames)
        best = Refined(self.starts.copy(), np.zeros(count), np.full(count, np.inf))
        for scale in _SCALES:
            uncertain = np.flatnonzero(chosen & (best.errors > _PRECISE))
            if not len(uncertain):
                break
            self._improve(best, uncertain, scale)
        return best

    def _improve(self, best: Refined, active: Any, scale: int) -> None:
        device: Any = gpu if on_gpu(self.frames) else cpu
        relief, means = levelled_relief(self.references, _PROBE_STEP * scale, _PROBE_LEVEL)
        probes = smoothed_stack(relief, _PROBE_SIGMA * scale)
        del relief
        if scale > 1:
            probes -= smoothed_stack(probes, _LIGHT * _PROBE_SIGMA * scale)
        means = np.broadcast_to(means, len(self.frames))
        dims = self.dims
        free = np.flatnonzero(self.is_free[-dims:])
        offsets = best.offsets.copy()
        for number in range(_MOST_ROUNDS):
            placings = _placings(offsets[active], self.frames.shape[1:], self.is_free, scale)
            placings["frame"] = active
            placings["frame_level"] = self.levels[active]
            placings["reference_level"] = means[active]
            sums = device.overlap_sums(self.frames, self.references, probes, placings, dims)
            products, powers, squares, rises = np.split(sums, [-7 - dims, -7, -4], axis=1)
            products = products.reshape(-1, 2 + dims, 3 + dims)
            quality = _correlation(products[:, 0, :3], squares)
            if scale == _SCALES[0] and not number:
                best.quality[active] = quality
            steps = _newton_steps(products, free)
            offsets[active[:, None], free + 3 - dims] += np.nan_to_num(steps).clip(-scale, scale)
            is_astray = (abs(offsets - self.starts)[active] > self.leeway * scale).any(1)
            is_lost = is_astray | np.isnan(steps).any(1)
            is_moving = (abs(steps) > _SETTLED).any(1)
            noise = _noise(products, squares, rises, quality)
            errors = _standard_errors(products, powers, noise, placings["weights"], free)
            change = abs(offsets - best.offsets)[active].max(1)
            is_better = ~is_lost & ~is_moving & (errors < _GAIN * best.errors[active])
            is_better &= change < _CONSISTENT * best.errors[active]
            for field, values in zip(best, (offsets[active], quality, errors), strict=True):
                field[active[is_better]] = values[is_better]
            if not len(active := active[is_moving & ~is_lost]):
                break


def _placings(offsets: Any, shape: Shape, is_free: Any, scale: int) -> Any:
    """The weights are Catmull and Rom's cubic."""
    placings = np.zeros(len(offsets), cpu.PLACING)
    below = np.floor(offsets)
    powers = np.vander((offsets - below).ravel(), 4, increasing=True)
    cubic = np.array([[0, 2, 0, 0], [-1, 0, 1, 0], [2, -5, 4, -1], [-1, 3, -3, 1]]) / 2
    placings["tap"] = below - 1
    placings["weights"] = (powers @ cubic).reshape(-1, 3, 4)
    placings["slopes"] = (powers[:, :3] @ (cubic[1:] * [[1], [2], [3]])).reshape(-1, 3, 4)
    lengths = np.array(shape)
    margin = (lengths > THIN) & is_free
    placings["low"] = np.maximum(np.ceil(-offsets), 0) + margin
    placings["high"] = lengths - np.maximum(np.ceil(offsets), 0) - margin
    widths = np.clip(_FADE_SHARE * (placings["high"] - placings["low"]), 1, _FADE * scale)
    placings["fade"] = margin / widths
    return placings


def _newton_steps(products: Any, free: Any) -> Any:
    """Solve for the offset, the gain and the steps together. Where that fails, they are NaN."""
    rows, columns = [0, 1, *(2 + free)], [0, 1, *(3 + free), 2]
    # The diagonal is large, so Gauss and Jordan need no pivots, and take all frames at once.
    equations = np.ascontiguousarray(products.transpose(1, 2, 0)[np.ix_(rows, columns)])
    for number in range(len(rows)):
        row = equations[number] / equations[number, number]
        equations -= equations[:, number, None] * row
        equations[number] = row
    steps = -equations[2:, -1].T
    return np.where(np.isfinite(steps), steps, np.nan)


def _correlation(sums: Any, squares: Any) -> Any:
    count, theirs, ours = sums.T
    spreads = (squares[:, 0] - theirs**2 / count) * (squares[:, 2] - ours**2 / count)
    covariance = squares[:, 1] - theirs * ours / count
    return np.nan_to_num(covariance / np.sqrt(spreads), posinf=0, neginf=0).clip(-1, 1)


def _noise(products: Any, squares: Any, rises: Any, quality: Any) -> Any:
    """Return the variance of the misfit from row to row, where uneven light does not pass for it.

    It is weighted like the samples in the fit, since bright objects have more than their ground.
    A frame of one row has only its whole misfit to show.
    """
    gain = products[:, 1, 2] / products[:, 1, 1]
    theirs, both, ours, total = rises.T
    count, _, level = products[:, 0, :3].T
    whole = (1 - quality**2) * abs(squares[:, 2] - level**2 / count) / count
    return np.where(total, abs(ours - 2 * gain * both + gain**2 * theirs) / (2 * total), whole)


def _standard_errors(products: Any, powers: Any, noise: Any, weights: Any, free: Any) -> Any:
    # Interpolation has smoothed the frame's half of the noise, but the fit feels all of it.
    kept = np.square(weights).sum(2)
    kept[:, 1] -= (weights[:, 1, 1:] * weights[:, 1, :-1]).sum(1)
    noise = noise * 2 / (1 + kept.prod(1))
    scatter = np.sqrt(noise[:, None] * powers[:, free])
    return (scatter / abs(products[:, 2 + free, 3 + free])).max(1)
