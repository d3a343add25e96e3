"""The deconvolve step: its options, and the PSF that they make for each channel of an input."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, NamedTuple, Self

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import require_numbers, result_type
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.pairing import channels_like, is_same_step
from voxwave.core.regions import Shape, format_shape
from voxwave.core.units import Quantity, counted, parse_real, whole_number
from voxwave.ops.deconvolve import psf as psfs
from voxwave.ops.deconvolve.bound import BoundDeconvolve
from voxwave.ops.deconvolve.rounds import Problem
from voxwave.ops.shared.options import AxisKeys, Flag, Precision, StepWithOptions, Widths
from voxwave.ops.shared.separable.steps import sigma_in_samples

_MOST_ITERATIONS = 100_000
_IF_PLANES = "; if the PSF's channels are planes, relabel them with convert --layout ZYX"


class GivenPsf(NamedTuple):
    """A PSF as a value, so that calls with the same one share their binding."""

    shape: Shape
    axes: str
    spacing: tuple[Quantity | None, ...]
    channel_names: tuple[str, ...]
    doubles: bytes
    #: Whether it is a stack without labels whose planes may be last, as MATLAB has them.
    may_end_in_z: bool = False

    @classmethod
    def of(cls, values: Any, description: Description) -> Self:
        require_numbers(values.dtype)
        if values.dtype.kind == "c" or values.size < 2 or not np.isfinite(values).all():
            raise ParameterError("the PSF needs two or more values, all of them real and finite")
        axes = "Q" * values.ndim if description.metadata.table else description.axes
        names = description.metadata.channel_names
        return cls(values.shape, axes, description.spacing, names, values.astype(float).tobytes())

    def without_spacing(self, letter: str) -> Self:
        pairs = zip(self.axes, self.spacing, strict=True)
        return self._replace(spacing=tuple(None if own == letter else step for own, step in pairs))

    def described(self) -> Description:
        plain = Description.labelled(self.shape, np.dtype(float), self.axes, self.spacing)
        return plain.with_metadata(channel_names=self.channel_names)


def _iterations(name: str, given: Any) -> int:
    if (count := whole_number(given, 1, _MOST_ITERATIONS)) is None:
        raise ParameterError(f"{name} must be a whole number from 1 to {_MOST_ITERATIONS}")
    return count


def _each(given: Any) -> Sequence[Any]:
    is_one = isinstance(given, str | Mapping | psfs.Optics) or not np.iterable(given)
    return [given] if is_one else given


def _backgrounds(name: str, given: Any) -> tuple[float, ...]:
    each = given.split(",") if isinstance(given, str) else _each(given)
    levels = tuple(parse_real(name, one) for one in each)
    if not all(map(math.isfinite, levels)):
        raise ParameterError(f"{name} must be finite")
    return levels


def _optics(_: str, given: Any) -> tuple[psfs.Optics, ...]:
    return tuple(map(psfs.parse_optics, _each(given)))


@dataclass(frozen=True, kw_only=True)
class Deconvolve(StepWithOptions):
    psf: tuple[GivenPsf, ...] | None
    sigma: Widths | None
    optics: Annotated[tuple[psfs.Optics, ...], _optics] | None
    iterations: Annotated[int, _iterations]
    accelerate: Flag
    background: Annotated[tuple[float, ...], _backgrounds]
    psf_background: Annotated[tuple[float, ...], _backgrounds] | None
    axes: AxisKeys | None
    precision: Precision | None
    #: Whether to report the fit of each round, for a preview.
    is_traced: bool = False
    mixes_values = True

    def check(self) -> None:
        if sum(map(bool, (self.psf, self.sigma, self.optics))) != 1:
            raise ParameterError("give exactly one of --psf, --sigma and --optics")
        if self.psf_background and not self.psf:
            raise ParameterError("--psf-background is for --psf; that of the input is --background")

    def bind(self, source: Description, *others: Description) -> BoundDeconvolve:
        dtype = result_type(source.dtype, self.precision)
        if dtype.kind == "c":
            raise DTypeError("light is real; of complex values, first take calc --expr 'abs(x)'")
        if not source.size or not source.shape:
            raise ShapeError("the input holds no image")
        if self.psf:
            axes, kernels = self._given(source, self.psf)
        else:
            axes, kernels = self._of_optics(source) if self.optics else self._gaussian(source)
        source.require_even(axes)
        source.require_no_mixing(axes, self.axes is not None)
        channel = source.channel_axis
        channels = 1 if channel is None or channel in axes else source.shape[channel]
        for noun, count in ("PSF", len(kernels)), ("background", len(self.background)):
            if count not in (1, channels):
                raise ShapeError(
                    f"there are {counted(count, noun)} for {counted(channels, 'channel')}; give "
                    "one for all, or one for each in their order"
                    + (_IF_PLANES if noun == "PSF" and len(self.psf or ()) == 1 else "")
                )
        if not self.psf and any(_is_wider_than(source, axes, one) for one in kernels):
            option = "--optics" if self.optics else "--sigma"
            raise ParameterError(
                f"the blur of {option} is wider than the whole image, so nothing can be restored; "
                "check its unit, and the input's spacing"
            )
        kernels = [psfs.trimmed(kernel) for kernel in kernels]
        problems = [
            Problem(
                kernels[number % len(kernels)],
                self.background[number % len(self.background)],
                self.iterations,
                self.accelerate,
            )
            for number in range(max(len(kernels), len(self.background)))
        ]
        return BoundDeconvolve(source, replace(source, dtype=dtype), axes, problems, self.is_traced)

    def _gaussian(self, source: Description) -> tuple[list[int], list[Any]]:
        assert self.sigma
        given = source.assigned(self.sigma, self.axes).items()
        sigmas = {a: sigma_in_samples(one, source, a, False)[0] for a, one in given if one.value}
        if not sigmas:
            raise ParameterError("--sigma must be above 0 on at least one axis")
        return list(sigmas), [psfs.gaussian(list(sigmas.values()), _radii(source, list(sigmas)))]

    def _of_optics(self, source: Description) -> tuple[list[int], list[Any]]:
        assert self.optics
        axes = source.signal_axes(self.axes)
        names = "".join(source.names[axis] for axis in axes)
        if sorted(names) not in (list("xy"), list("xyz")):
            raise ShapeError(
                f"--optics is for the axes yx or zyx, and not {names}; --axes chooses them, and "
                "--layout relabels them"
            )
        ordered = [axes[names.index(name)] for name in "zyx" if name in names]
        steps = [_length_of_step(source, axis) for axis in ordered]
        order = [ordered.index(axis) for axis in axes]
        radii = _radii(source, ordered)
        return axes, [psfs.born_and_wolf(one, steps, radii).transpose(order) for one in self.optics]

    def _given(self, source: Description, given: Sequence[GivenPsf]) -> tuple[list[int], list[Any]]:
        pictures = []
        placings = set()
        for one in given:
            own = one.described()
            values = np.frombuffer(one.doubles).reshape(one.shape)
            if not set(one.axes) - {"Q"} and values.ndim == len(source.shape) and not self.axes:
                own = own.with_letters(source.axes)
            channel = own.channel_axis
            places = self._places(source, own)
            if one.may_end_in_z and source.axes[min(places)] == "Z":
                raise ShapeError(
                    "the PSF's file does not say which axis is z, and MATLAB has it last; label "
                    "them, as with convert psf.mat -o psf.tif --layout YXZ"
                )
            placings.add(tuple(places))
            ratios = [_ratio(source, axis, own.spacing[its]) for axis, its in places.items()]
            rest = [axis for axis in range(values.ndim) if axis not in places.values()]
            shape = [one.shape[its] for its in places.values()]
            each = values.transpose(*rest, *places.values()).reshape(-1, *shape)
            if channel is not None and (order := channels_like(source, own)):
                each = each[list(order[channel])]
            pictures += [(psf, ratios) for psf in each]
        if len(placings) > 1:
            raise ShapeError("the PSFs must all have the same axes")
        levels = self.psf_background or (None,)
        if len(levels) not in (1, len(pictures)):
            raise ShapeError(
                f"--psf-background has {len(levels)} levels for {counted(len(pictures), 'PSF')}; "
                "give one for all, or one for each in their order"
            )
        axes = list(placings.pop())
        return axes, [
            psfs.fitted(psf, level, ratios, _radii(source, axes))
            for (psf, ratios), level in zip(pictures, itertools.cycle(levels))
        ]

    def _places(self, source: Description, psf: Description) -> dict[int, int]:
        """Return the PSF's axis for each of the input's that it lies on, in the input's order."""
        own = [a for a, length in enumerate(psf.shape) if length > 1 and a != psf.channel_axis]
        axes = source.signal_axes(self.axes)
        by_name = {source.names[axis]: axis for axis in axes}
        if not own or len(own) > len(axes) or (self.axes and len(own) < len(axes)):
            raise ShapeError(
                f"the PSF has the axes {psf.axes} and shape {format_shape(psf.shape)}, which does "
                f"not fit the input's axes {''.join(by_name)}; choose those with --axes, relabel "
                "them with --layout, or take a part of the PSF with convert --slice"
            )
        names = [psf.names[axis] for axis in own]
        if len(set(names)) == len(names) and set(names) <= by_name.keys():
            return dict(
                sorted((by_name[name], axis) for name, axis in zip(names, own, strict=True))
            )
        return dict(zip(axes[len(axes) - len(own) :], own, strict=True))


def _length_of_step(source: Description, axis: int) -> Quantity:
    step = source.distance(axis)
    if not step or step.measures != "length":
        raise ParameterError(
            f"--optics needs the spacing of axis {source.names[axis]} as a length; give it, as in "
            f"--spacing {source.names[axis]}=0.1um"
        )
    return step


def _radii(source: Description, axes: Sequence[int]) -> list[int]:
    """Light that falls further away than an image is long cannot be told from the outside's."""
    return [source.shape[axis] - 1 for axis in axes]


def _is_wider_than(source: Description, axes: Sequence[int], psf: Any) -> bool:
    """Whether a point at one corner of the image still lights the opposite one."""
    is_cut = psf.size > 1 and list(psf.shape) == [2 * one + 1 for one in _radii(source, axes)]
    return is_cut and bool(psf.flat[0] > psf.max() / 2)


def _ratio(source: Description, axis: int, theirs: Quantity | None) -> float:
    """Return how many of a PSF's samples one of the input's spans. Unknown ones are alike."""
    ours = source.distance(axis)
    if not ours or not theirs or is_same_step(ours, theirs):
        return 1.0
    ratio = ours.to(theirs.unit) / theirs.value if ours.measures == theirs.measures else 0.0
    if not 1 / 30 <= ratio <= 100:
        name = source.names[axis]
        raise ShapeError(
            f"along {name}, the PSF is spaced by {theirs} and the input by {ours}, which cannot "
            "both be right; correct the input's with --spacing, or the PSF's with convert --spacing"
        )
    return ratio
