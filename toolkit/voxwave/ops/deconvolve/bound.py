"""A deconvolution fitted to one input: whole images where they fit, and else tiles."""

import math
from collections.abc import Sequence
from copy import copy

import numpy as np

from voxwave.core.blocks import Block, array_module, on_gpu, to_host
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.errors import DTypeError
from voxwave.core.passes import Passes
from voxwave.core.regions import (
    Box,
    Selection,
    Shape,
    format_shape,
    index_of,
    selection_of,
    shape_of,
    slabs,
    whole,
)
from voxwave.core.step import BoundStep, Counts, Report, Tally
from voxwave.ops.deconvolve import gpu, rounds
from voxwave.ops.deconvolve.rounds import Outcome, Problem
from voxwave.ops.shared.warping.copying import copy_view

_NEGATIVE = "negative"
_DARK = "dark"
_LIT = "lit"
# Small images are worked on together, up to so many samples.
_GROUP_SAMPLES = {False: 2**19, True: 2**24}
# How many padded arrays a run holds at most.
_ARRAYS = 8
_FUSED_ARRAYS = 5.2
# A tile's halo is so many times the radius that holds this share of the light along an axis, or
# so many σ if that is less. An edge is felt further with each round beyond the usual number.
_HALO_RADII = 3
_HALO_LIGHT = 0.99
_HALO_SIGMAS = 7
_HALO_ROUNDS = 20
# A PSF with a hard edge, such as a disc or a streak, rings further. Its kurtosis is below this.
_HARD_KURTOSIS = 2.4
_HARD_HALO_RADII = 6


class BoundDeconvolve(BoundStep):
    keeps_value_unit = True
    picture = "deconvolved"

    def __init__(
        self,
        source: Description,
        output: Description,
        axes: Sequence[int],
        problems: Sequence[Problem],
        is_traced: bool,
    ) -> None:
        """There is one problem for all images, or one for each channel."""
        self.output = output
        self.on_host = not gpu_can_hold(source.dtype)
        self._source = source
        self._axes = tuple(axes)
        self._others = tuple(axis for axis in range(len(source.shape)) if axis not in axes)
        self._problems = problems
        self._channel = source.channel_axis if len(problems) > 1 else None
        self._is_traced = is_traced
        self._halos = [max(_halo(one, own) for one in problems) for own in range(len(axes))]
        self._is_tiled = False

    def prepare(self, passes: Passes) -> BoundStep:
        if passes.fits(self):
            return self
        tiled = copy(self)
        tiled._is_tiled = True
        return tiled

    def can_cut(self, axis: int) -> bool:
        return self._is_tiled or axis not in self._axes

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._with_halo(region))

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        held = shape_of(self._with_halo(region))
        shape = tuple(held[axis] for axis in self._axes)
        is_fused = gpu and self.output.dtype == np.float32 and len(shape) in (2, 3)
        padded = max(self._padded(one, shape, is_fused) for one in self._problems)
        count = min(math.prod(held[axis] for axis in self._others), self._group(padded, gpu))
        arrays = _FUSED_ARRAYS if is_fused else _ARRAYS
        copies = 2 * math.prod(shape) * (not is_fused or len(held) > len(shape))
        return int(count * (arrays * padded + copies) * self.output.dtype.itemsize)

    def cost(self) -> float:
        shape = tuple(self._source.shape[axis] for axis in self._axes)
        problem = self._problems[0]
        padding = math.prod(problem.estimate_shape(shape)) / max(math.prod(shape), 1)
        return 40.0 * padding * problem.iterations

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        (block,) = blocks
        if out is None:
            out = array_module(block).empty(shape_of(region), self.output.dtype)
        held = self._with_halo(region)
        wanted = tuple(
            range(region[axis].start - held[axis].start, region[axis].stop - held[axis].start)
            for axis in self._axes
        )
        source = block.transpose(*self._others, *self._axes)
        target = out.transpose(*self._others, *self._axes)
        shape = source.shape[len(self._others) :]
        middle = [length // 2 for length in self._source.shape]
        has_middle = all(index in span for index, span in zip(middle, tally.share, strict=True))
        is_traced = self._is_traced and has_middle
        fits = np.zeros(self._problems[0].iterations - 1)
        for problem, images in self._by_problem(region):
            padded = self._padded(problem, shape, False)
            for group in slabs(images, self._group(padded, on_gpu(block))):
                own = index_of(group)
                outcome = self._run(problem, source[own], wanted, target[own], is_traced, tally)
                tally.add(_NEGATIVE, outcome.has_negatives and not problem.background)
                fits += outcome.fits or 0
            if problem.background > 0 and tally.is_thorough:
                topic = _LIT if _has_light(target[index_of(images)]) else _DARK
                tally.add(f"{topic} {self._problems.index(problem)}", 1)
        if has_middle:
            tally.findings.report = self._report(fits / block.size if is_traced else None)
        return out

    def warnings(self, counts: Counts) -> dict[str, str]:
        found = {}
        if counts[_NEGATIVE]:
            found[_NEGATIVE] = (
                "light is never negative, so the values below 0 were taken as 0; "
                "--background gives the value that stands for no light, which may be negative"
            )
        for number, problem in enumerate(self._problems):
            if counts[f"{_DARK} {number}"] and not counts[f"{_LIT} {number}"]:
                where = "" if self._channel is None else f" of channel {number}"
                found[f"{_DARK} {number}"] = (
                    f"no value{where} is above the --background of {problem.background:g}, so "
                    "the result is all 0; give the camera's offset, in the input's values"
                )
        return found

    def _run(
        self,
        problem: Problem,
        source: Block,
        wanted: Box,
        target: Block,
        traces: bool,
        tally: Tally,
    ) -> Outcome:
        xp = array_module(source)
        shape = source.shape[len(self._others) :]
        images = source
        if not source.flags.c_contiguous:
            images = xp.empty(source.shape, source.dtype)
            copy_view(images, source)
        result = target if target.flags.c_contiguous else xp.empty(target.shape, target.dtype)
        job = (problem, images.reshape(-1, *shape), wanted, result.reshape(-1, *shape_of(wanted)))
        if on_gpu(source) and gpu.takes(problem, shape, target.dtype, source.data.device_id):
            outcome = gpu.run(*job, traces, tally.is_thorough)
        else:
            outcome = rounds.run(*job, traces)
        if tally.is_thorough and source.dtype.kind == "f":
            _require_no_overflow(job[1], wanted, job[3])
        if result is not target:
            copy_view(target, result)
        return outcome

    def _by_problem(self, region: Box) -> list[tuple[Problem, Box]]:
        """Return each problem with the images of a region that have it, counted from 0."""
        images = whole([len(region[axis]) for axis in self._others])
        if self._channel is None:
            return [(self._problems[0], images)]
        place = self._others.index(self._channel)
        return [
            (self._problems[channel], (*images[:place], range(n, n + 1), *images[place + 1 :]))
            for n, channel in enumerate(region[self._channel])
        ]

    def _with_halo(self, region: Box) -> Box:
        held = list(region)
        for axis, halo in zip(self._axes, self._halos, strict=True):
            span = region[axis]
            held[axis] = range(max(span.start - halo, 0), min(span.stop + halo, self.domain[axis]))
        return tuple(held)

    def _report(self, fits: np.ndarray | None) -> Report:
        sizes = ", ".join(dict.fromkeys(format_shape(one.psf.shape) for one in self._problems))
        details = [f"the PSF has {sizes} samples"]
        if self._is_tiled:
            details.append(f"the images are tiled, with a halo of {format_shape(self._halos)}")
        return Report({} if fits is None else {"fits": fits.tolist()}, tuple(details))

    @staticmethod
    def _padded(problem: Problem, shape: Shape, is_fused: bool) -> int:
        estimate = problem.estimate_shape(shape)
        return math.prod((gpu if is_fused else rounds).padded_shape(estimate))

    @staticmethod
    def _group(padded: int, gpu: bool) -> int:
        return max(_GROUP_SAMPLES[gpu] // padded, 1)


def _require_no_overflow(images: Block, wanted: Box, results: Block) -> None:
    """A transform that overflows spoils its whole image, so one row of each shows it."""
    row = (slice(None), *(len(span) // 2 for span in wanted[:-1]))
    given = images[(slice(None), *index_of(wanted))][row]
    if (_are_finite(given) & ~_are_finite(results[row])).any():
        raise DTypeError(
            f"sums went beyond the range of {results.dtype}; give --precision float64, or "
            "--missing if such values mark gaps"
        )


def _are_finite(view: Block) -> np.ndarray:
    rows = array_module(view).empty(view.shape, view.dtype)
    copy_view(rows, view)
    return np.asarray(np.isfinite(to_host(rows)))


def _has_light(result: Block) -> bool:
    """One row nearly always shows it, which spares a pass over all."""
    row = result[tuple(length // 2 for length in result.shape[:-1])]
    return bool((row.flags.c_contiguous and (to_host(row) > 0).any()) or (result > 0).any())


def _halo(problem: Problem, axis: int) -> int:
    psf = problem.psf
    light = np.moveaxis(psf, axis, 0).reshape(psf.shape[axis], -1).sum(1)
    radius = problem.radii[axis]
    beyond = int(((light + light[::-1]).cumsum() <= 1 - _HALO_LIGHT).sum())
    sigma = math.sqrt(light @ np.arange(-radius, radius + 1) ** 2)
    usual = min(_HALO_RADII * (radius - beyond), _HALO_SIGMAS * sigma)
    outline = np.moveaxis(psf, axis, 0).reshape(len(light), -1).max(1)
    squares = np.arange(-radius, radius + 1) ** 2
    if (outline @ squares**2) * outline.sum() < _HARD_KURTOSIS * (outline @ squares) ** 2:
        usual = _HARD_HALO_RADII * (radius - beyond)
    growth: float = max(problem.iterations / _HALO_ROUNDS, 1) ** 0.5
    return math.ceil(usual * growth)
