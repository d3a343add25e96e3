"""The spots step: its parameters, and how those become scales on the axes of an input."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import require_numbers
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.inputs import Operand
from voxwave.core.limits import MOST_SCALES, WIDEST_SIGMA
from voxwave.core.step import Pairing
from voxwave.core.units import Quantity, parse_real, whole_number
from voxwave.ops.shared.options import AxisKeys, Flag, Precision, StepWithOptions, Widths
from voxwave.ops.spots.bound import BoundSpots
from voxwave.ops.spots.labels import LabelImage
from voxwave.ops.spots.scales import Scales

# Without --scales, this many sizes are tried for each doubling.
_SCALES_AN_OCTAVE = 3
# In σ: a stack must be so deep to hold a spot.
_THINNEST = 4


def _scales(name: str, given: Any) -> int:
    count = whole_number(given, 1, MOST_SCALES)
    if count is None:
        raise ParameterError(f"{name} must be a whole number from 1 to {MOST_SCALES}, not {given}")
    return count


def _threshold(_: str, given: Any) -> float | tuple[float, ...] | None:
    if given is None or (isinstance(given, str) and given == "auto"):
        return None
    listed = given.split(",") if isinstance(given, str) else np.ravel(given).tolist()
    heights = tuple(map(_height, listed))
    return heights if len(heights) > 1 else next(iter(heights), None)


def _height(given: Any) -> float:
    if not 0 <= (height := parse_real("threshold, unless it is auto,", given)) < math.inf:
        raise ParameterError(
            f"threshold must be finite and not negative, not {height:g}; --dark finds dark spots"
        )
    return height


@dataclass(frozen=True, kw_only=True)
class FindSpots(StepWithOptions):
    sigma: Widths
    max_sigma: Widths | None
    scales: Annotated[int, _scales] | None
    #: None leaves it to the noise.
    threshold: Annotated[float | tuple[float, ...] | None, _threshold]
    dark: Flag
    min_distance: Widths | None
    axes: AxisKeys | None
    precision: Precision | None
    labels: Operand | None
    gives_rows = True
    mixes_values = True

    def check(self) -> None:
        smallest = self.sigma
        largest = self.max_sigma
        if not any(one.value for one in smallest.values):
            raise ParameterError("spots needs a sigma above 0")
        if largest is None and (self.scales or 1) > 1:
            raise ParameterError(
                "--scales counts the sizes from --sigma to --max-sigma; give that too"
            )
        if largest and len(largest.values) == len(smallest.values) == 1:
            (low,) = smallest.values
            (high,) = largest.values
            if low.measures == high.measures and largest.keys == smallest.keys:
                _count_scales([high.to(low.unit) / low.value], self.scales)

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
        warnings: dict[str, str] = {}
        channels = source.channel_axis
        if isinstance(self.threshold, tuple) and (
            channels is None
            or channels in searched
            or source.shape[channels] != len(self.threshold)
        ):
            raise ShapeError(
                f"--threshold has {len(self.threshold)} values, for axes {source.axes} of shape "
                f"{source.shape}; give one, or one per channel"
            )
        labels = LabelImage.on(source, others[0], warnings) if others else None
        warnings |= self._depth_warnings(
            source, dict(zip(searched, smallest.tolist(), strict=True))
        )
        return BoundSpots(scales, self.threshold, 1 if self.dark else -1, apart, warnings, labels)

    def _depth_warnings(self, source: Description, sigmas: dict[int, float]) -> dict[str, str]:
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
