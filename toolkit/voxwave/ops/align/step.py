"""The align step: its options, and what they make a frame of in one input."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from voxwave.core.axes import AxisKey, PerAxis, find_axes, parse_axis
from voxwave.core.choices import REFERENCES
from voxwave.core.description import Description
from voxwave.core.dtypes import require_numbers
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.inputs import Operand
from voxwave.core.pairing import is_same_step
from voxwave.core.regions import format_shape
from voxwave.core.units import whole_number
from voxwave.ops.affine.step import Sampling
from voxwave.ops.align.bound import BoundAlign, Layout
from voxwave.ops.shared.options import AxisKeys, Widths, per_axis

# No shift can be told along a shorter axis.
_SHORTEST = 5
# The share of an axis that a shift may be: by default, and at most.
_USUAL_SHARE = 0.5
_LARGEST_SHARE = 0.8


def _index_or_name(_: str, given: Any) -> int | str:
    index = whole_number(given, -(2**62), 2**62)
    return str(given).strip() if index is None else index


@dataclass(frozen=True, kw_only=True)
class Align(Sampling):
    along: Annotated[AxisKey, lambda _, given: parse_axis(given)] | None
    to: str | Operand
    using: Annotated[PerAxis[int | str], per_axis(_index_or_name)] | None
    max_shift: Widths | None
    axes: AxisKeys | None
    #: The name of the side result, if the table is wanted.
    shifts: Hashable | None

    def check(self) -> None:
        super().check()
        if isinstance(self.to, str) and self.to not in REFERENCES:
            raise ParameterError(f"to must be {', '.join(REFERENCES)} or an image, not {self.to!r}")
        if self.using and self.using.keys is None:
            raise ParameterError("--using names an axis and an index on it, as in c=DAPI or c=0")

    @property
    def operands(self) -> Sequence[Operand]:
        return [] if isinstance(self.to, str) else [self.to]

    @property
    def side_results(self) -> Sequence[Hashable]:
        return [] if self.shifts is None else [self.shifts]

    def bind(self, source: Description, *others: Description) -> BoundAlign:
        for one in source, *others:
            require_numbers(one.dtype)
            if one.dtype.kind == "c":
                raise DTypeError(
                    "complex values cannot be matched; align calc --expr 'abs(x)' of them, and "
                    "apply its --shifts with affine"
                )
            if not one.size:
                raise ShapeError("there are no samples to match")
        along = self._along(source)
        axes = self._axes(source, along)
        chosen = self._chosen(source, axes if along is None else [along, *axes])
        layout = Layout(source, along, axes, chosen)
        to = self._reference(layout, others[0]) if others else str(self.to)
        limits = self._limits(source, axes)
        return BoundAlign(layout, to, limits, partial(self.shifted, source), self.shifts)

    def _along(self, source: Description) -> int | None:
        """None takes the input as one frame."""
        if self.along is not None:
            return find_axes([self.along], source.axes)[0]
        if "T" in source.axes:
            return source.axes.index("T")
        if len(source.shape) > 2 and source.axes[0] in "QI":
            return 0
        if self.operands:
            return None
        raise ShapeError(
            f"there is no axis t among the axes {source.axes}; name that of the frames, as in "
            "--along z or --along c, or lay the input on another image with --to FILE"
        )

    def _axes(self, source: Description, along: int | None) -> list[int]:
        axes = [axis for axis in source.signal_axes(self.axes) if axis != along]
        if self.axes is not None and along in source.signal_axes(self.axes):
            raise ParameterError(
                "--axes names the axes to shift, so it cannot have that of --along"
            )
        if not 1 <= len(axes) <= 3:
            raise ShapeError(
                f"a frame has one to three axes, but the axes are {source.axes}; name those to "
                "shift with --axes"
            )
        axes = [axis for axis in axes if source.shape[axis] > 1] or axes
        source.require_no_mixing(axes, self.axes is not None)
        source.require_even(axes)
        return axes

    def _chosen(self, source: Description, taken: list[int]) -> dict[int, int]:
        chosen = {}
        for axis, key in self.using.assign(source.axes).items() if self.using else ():
            name = source.names[axis]
            length = source.shape[axis]
            if axis in taken:
                raise ParameterError(f"--using cannot name {name}, which is --along or is shifted")
            if axis == source.channel_axis:
                chosen[axis] = source.channel(key)
            elif isinstance(key, int) and -length <= key < length:
                chosen[axis] = key % length
            else:
                raise ShapeError(f"--using takes an index of {name} from 0 to {length - 1}")
        return chosen

    def _limits(self, source: Description, axes: list[int]) -> list[float]:
        limits = {axis: source.shape[axis] * _USUAL_SHARE for axis in axes}
        if self.max_shift:
            keys = None if self.max_shift.keys else tuple(axes)
            for axis, most in self.max_shift.assign(source.axes, keys).items():
                if axis not in axes:
                    raise ParameterError(f"--max-shift names {source.names[axis]}, which stays")
                samples = most.value and most.value / source.step_in(most, axis)
                limits[axis] = min(samples, source.shape[axis] * _LARGEST_SHARE)
        kept = [limit * (source.shape[axis] >= _SHORTEST) for axis, limit in limits.items()]
        if not any(kept):
            raise ShapeError(
                f"nothing can shift: that takes an axis of {_SHORTEST} or more samples, and a "
                "--max-shift above 0"
            )
        return kept

    def _reference(self, layout: Layout, other: Description) -> Layout:
        """Its further axes are averaged, but for those that ``--using`` names."""
        source = layout.source
        names = [source.names[axis] for axis in layout.axes]
        if set(names) <= set(other.names):
            axes = [other.names.index(name) for name in names]
        else:
            axes = [a for a in range(len(other.shape)) if a != other.channel_axis][-len(names) :]
        shape = [source.shape[axis] for axis in layout.axes]
        if [other.shape[axis] for axis in axes] != shape:
            raise ShapeError(
                f"--to has the shape {format_shape(other.shape)} and the axes {other.axes}, but a "
                f"frame is {format_shape(shape)} in {''.join(names)}; fit it with convert --slice "
                "or affine --pad, or choose the frame's axes with --axes"
            )
        for name, own, its in zip(names, layout.axes, axes, strict=True):
            ours = source.spacing[own]
            theirs = other.spacing[its]
            if ours and theirs and not is_same_step(ours, theirs):
                raise ShapeError(
                    f"along {name}, --to is spaced by {theirs} and the input by {ours}; resample "
                    "one with interp --like, or overrule the input's with --spacing"
                )
        chosen = {}
        for axis, index in layout.chosen.items():
            its = other.axes.find(source.axes[axis])
            if its < 0 or its in axes or other.shape[its] == 1:
                continue
            known = source.metadata.channel_names
            if its == other.channel_axis and known and other.metadata.channel_names:
                chosen[its] = other.channel(known[index])
            elif other.shape[its] == source.shape[axis]:
                chosen[its] = index
            else:
                raise ShapeError(
                    f"--to has another length along {source.names[axis]} than the input, so "
                    "--using cannot choose there; first take the part with convert --slice"
                )
        return Layout(other, None, axes, chosen)
