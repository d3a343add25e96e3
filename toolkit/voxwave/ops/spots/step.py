"""The spots step: its parameters, and how those become scales on the axes of an input."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from voxwave.core.axes import AxisKey, PerAxis, parse_axes
from voxwave.core.choices import precision_name
from voxwave.core.description import Description
from voxwave.core.dtypes import require_numbers
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.inputs import Operand
from voxwave.core.limits import MOST_SCALES, WIDEST_SIGMA
from voxwave.core.step import Pairing, Step
from voxwave.core.units import Quantity, parse_real, parse_width, whole_number
from voxwave.ops.spots.bound import BoundSpots
from voxwave.ops.spots.labels import LabelImage
from voxwave.ops.spots.scales import Scales

# Without --scales, this many sizes are tried for each doubling.
_SCALES_AN_OCTAVE = 3
# In σ: a stack must be so deep to hold a spot.
_THINNEST = 4


def spots_step(
    *,
    sigma: Any,
    max_sigma: Any,
    scales: Any,
    threshold: Any,
    dark: bool,
    min_distance: Any,
    axes: Any,
    precision: Any,
    labels: Operand | None = None,
) -> Step:
    def widths(name: str, given: Any) -> PerAxis[Quantity]:
        return PerAxis.parse(name, given, lambda one: parse_width(name, one))

    smallest = widths("sigma", sigma)
    if not any(one.value for one in smallest.values):
        raise ParameterError("spots needs a sigma above 0")
    count = None if scales is None else whole_number(scales, 1, MOST_SCALES)
    if scales is not None and count is None:
        raise ParameterError(f"scales must be a whole number from 1 to {MOST_SCALES}, not {scales}")
    if max_sigma is None and (count or 1) > 1:
        raise ParameterError("--scales counts the sizes from --sigma to --max-sigma; give that too")
    largest = None if max_sigma is None else widths("max-sigma", max_sigma)
    if largest and len(largest.values) == len(smallest.values) == 1:
        (low,) = smallest.values
        (high,) = largest.values
        if low.measures == high.measures and largest.keys == smallest.keys:
            _count_scales([high.to(low.unit) / low.value], count)
    is_auto = threshold is None or (isinstance(threshold, str) and threshold == "auto")
    listed = threshold.split(",") if isinstance(threshold, str) else np.ravel(threshold).tolist()
    heights = () if is_auto else tuple(map(_height, listed))
    height = heights if len(heights) > 1 else next(iter(heights), None)
    apart = None if min_distance is None else widths("min-distance", min_distance)
    chosen = parse_axes(axes)
    real = precision_name(precision)
    return FindSpots(smallest, largest, count, height, bool(dark), apart, chosen, real, labels)


def _height(given: Any) -> float:
    if not 0 <= (height := parse_real("threshold, unless it is auto,", given)) < math.inf:
        raise ParameterError(
            f"threshold must be finite and not negative, not {height:g}; --dark finds dark spots"
        )
    return height


@dataclass(frozen=True)
class FindSpots(Step):
    sigma: PerAxis[Quantity]
    max_sigma: PerAxis[Quantity] | None
    scales: int | None
    #: None leaves it to the noise.
    threshold: float | tuple[float, ...] | None
    dark: bool
    min_distance: PerAxis[Quantity] | None
    axes: tuple[AxisKey, ...] | None
    precision: str | None
    labels: Operand | None
    gives_rows = True
    mixes_values = True

    @property
    def operands(self) -> list[Operand]:
        return [self.labels] if self.labels else []

    def pairing(self, operand: int) -> Pairing:
        return Pairing.ALL

    def bind(self, source: Description, *others: Description) -> BoundSpots:
        require_numbers(source.dtype)
        if source.dtype.kind == "c":
            raise DTypeError("complex values have no peaks; take their magnitude first")
        given = {a: s for a, s in self.sigma.assign(source.axes, self.axes).items() if s.value}
        # A stack of one plane is an image.
        searched = [axis for axis in given if source.shape[axis] != 1] or list(given)[-1:]
        if len(given) < 2 or len(searched) > 3:
            names = ", ".join(source.names[axis] for axis in given) or "none"
            raise ShapeError(
                f"spots are found along 2 or 3 axes, not {len(given)} ({names}); "
                "choose them with --axes, or label them with --layout"
            )
        smallest = _in_samples(given, source, searched)
        ratios = np.ones(len(searched))
        if self.max_sigma:
            ends = self.max_sigma.assign(source.axes, self.axes)
            if len(self.max_sigma.values) == 1 and not self.max_sigma.keys:
                ends = _in_proportion(given, self.max_sigma.values[0], searched[-1])
            ratios = _in_samples(given | ends, source, searched) / smallest
        count = _count_scales(ratios.tolist(), self.scales)
        growth = ratios ** np.linspace(0, 1, count)[:, None]
        if (smallest * ratios).max() > WIDEST_SIGMA:
            raise ParameterError(f"sigma may be {WIDEST_SIGMA:g} samples at the most")
        sizes = tuple(float(f"{given[searched[-1]].value * one:.12g}") for one in growth[:, -1])
        scales = Scales(source, tuple(searched), smallest * growth, sizes, self.precision)
        apart = None
        if self.min_distance:
            is_each = len(self.min_distance.values) == len(given) and not self.min_distance.keys
            distances = self.min_distance.assign(
                source.axes, tuple(given) if is_each else self.axes
            )
            apart = _in_samples(distances, source, searched)
        source.require_no_mixing(searched, self.axes is not None or not self.sigma.is_for_all)
        notes: dict[str, str] = {}
        channels = source.channel_axis
        if isinstance(self.threshold, tuple) and (
            channels is None
            or channels in searched
            or source.shape[channels] != len(self.threshold)
        ):
            raise ShapeError(
                f"--threshold has {len(self.threshold)} values, for axes {source.axes} of shape "
                f"{source.shape}; give one, or one a channel"
            )
        labels = LabelImage.on(source, others[0], notes) if others else None
        notes |= self._depth_doubts(source, dict(zip(searched, smallest.tolist(), strict=True)))
        return BoundSpots(scales, self.threshold, 1 if self.dark else -1, apart, notes, labels)

    def _depth_doubts(self, source: Description, sigmas: dict[int, float]) -> dict[str, str]:
        z = source.axes.find("Z") if "Z" in source.axes else source.names.find("z")
        if z < 0 or source.shape[z] < 2 or source.metadata.is_bare:
            return {}
        if z in sigmas and source.shape[z] < _THINNEST * sigmas[z]:
            return {
                "thin": f"the stack has {source.shape[z]} planes, too few for a sigma of "
                f"{sigmas[z]:.3g} along z, so spots merge with their mirror images; "
                f"project it with reduce --op max --axes z, or give z a smaller sigma"
            }
        if self.sigma.keys and self.axes is None and z not in self.sigma.assign(source.axes):
            return {
                "planes": "--sigma leaves out z, so each plane is searched on its own and a spot "
                "may count in several; name z too, or give z=0 if that is meant"
            }
        return {}


def _in_samples(lengths: dict[int, Quantity], source: Description, axes: list[int]) -> Any:
    given = [(lengths.get(axis, Quantity(0)), axis) for axis in axes]
    return np.array([one.value and one.value / source.step_in(one, axis) for one, axis in given])


def _in_proportion(sigma: dict[int, Quantity], largest: Quantity, last: int) -> dict[int, Quantity]:
    """One --max-sigma is that of the last axis, and the spots keep their shape."""
    if largest.measures != sigma[last].measures:
        raise ParameterError("give --sigma and --max-sigma both in samples, or both with a unit")
    ratio = largest.to(sigma[last].unit) / sigma[last].value
    return {axis: Quantity(one.value * ratio, one.unit) for axis, one in sigma.items()}


def _count_scales(ratios: list[float], count: int | None) -> int:
    if min(ratios) < 1 - 1e-12:
        raise ParameterError("--max-sigma must not be smaller than --sigma")
    if max(ratios) < 1 + 1e-12:
        return 1
    if count == 1:
        raise ParameterError("--scales must be 2 or more, to reach from --sigma to --max-sigma")
    octaves = math.log2(min(max(ratios), 1e300))
    return count or min(1 + math.ceil(_SCALES_AN_OCTAVE * octaves - 1e-9), MOST_SCALES)
