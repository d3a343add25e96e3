"""Everything that is known about an array apart from its values."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np

from voxwave.core.axes import (
    ALL_UNLABELLED,
    AxisKey,
    PerAxis,
    axis_names,
    chosen_axes,
    parse_layout,
)
from voxwave.core.columns import Column
from voxwave.core.coordinates import Axis, Coordinate, Grid
from voxwave.core.dtypes import DType
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Shape, spliced
from voxwave.core.units import Quantity

T = TypeVar("T")


@dataclass(frozen=True)
class Description:
    shape: Shape
    dtype: DType
    #: What each axis is, and where its samples lie.
    dimensions: tuple[Axis, ...]
    metadata: Metadata = field(default_factory=Metadata)
    #: For an input that was asked for as a sparse matrix: how many it stores.
    entries: int | None = None

    def __hash__(self) -> int:
        # Every call of the library looks one up, and the metadata is slow to hash.
        return hash((self.shape, self.dtype, self.axes))

    @classmethod
    def bare(cls, shape: Shape, dtype: DType) -> Self:
        """Describe an array without labels or spacing."""
        return cls(shape, dtype.newbyteorder("="), (Axis(),) * len(shape))

    @classmethod
    def labelled(
        cls,
        shape: Shape,
        dtype: DType,
        axes: str,
        spacing: Sequence[Quantity | None] | None = None,
        metadata: Metadata | None = None,
    ) -> Self:
        """Describe an array whose axes have letters, and at most an even spacing."""
        grids = map(Grid.of, spacing or [None] * len(axes))
        dimensions = tuple(Axis(*pair) for pair in zip(axes, grids, strict=True))
        return cls(shape, dtype, dimensions, metadata or Metadata())

    @cached_property
    def axes(self) -> str:
        """Return one upper-case letter for each axis."""
        return "".join(one.letter for one in self.dimensions)

    @cached_property
    def spacing(self) -> tuple[Quantity | None, ...]:
        """Return each axis's distance between samples, or None where it is uneven or unknown."""
        return tuple(one.spacing for one in self.dimensions)

    def with_coordinate(self, axis: int, coordinate: Coordinate | None) -> Self:
        changed = self.dimensions[axis].with_coordinate(coordinate)
        return replace(self, dimensions=spliced(self.dimensions, axis, (changed,)))

    def with_spacing(self, spacing: Mapping[int, Quantity]) -> Self:
        """Return it with these distances in place of what its file said. Tables keep their rows."""
        result = self
        for axis, step in spacing.items():
            own = self.coordinate(axis)
            is_listed = own and (self.metadata.table or not (own.unit or own.holds_times))
            coordinate = own.with_step(step) if own and is_listed else Grid.of(step)
            if isinstance(grid := self.dimensions[axis].coordinate, Grid) and grid.is_on_map:
                coordinate = replace(grid, assumed_step=step)
            result = result.with_coordinate(axis, coordinate)
        return result

    def with_letters(self, letters: str) -> Self:
        pairs = zip(self.dimensions, letters, strict=True)
        return replace(self, dimensions=tuple(replace(one, letter=new) for one, new in pairs))

    def with_metadata(self, **changes: Any) -> Self:
        return replace(self, metadata=replace(self.metadata, **changes))

    @cached_property
    def is_listed(self) -> bool:
        """Whether it holds arrays or a map's tags, which make it too rare to cache."""
        made = self.metadata.spectrum
        axes = (*self.dimensions, *(one.signal for one in (made.axes if made else ())))
        coordinates = filter(None, (one.coordinate for one in axes))
        listed = (isinstance(one, Column) or one.is_on_map for one in coordinates)
        return self.metadata.table is not None or any(listed)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def names(self) -> str:
        """Return the letter by which options refer to each axis."""
        return axis_names(self.axes)

    def object_axes(self, keys: tuple[AxisKey, ...] | None, labels: "Description") -> list[int]:
        """Return the axes along which the objects of some labels extend, unless they are named."""
        axes = chosen_axes(keys, self.axes)
        restarts = labels.metadata.restarts_along if keys is None else ""
        return [axis for axis in axes if self.names[axis] not in restarts] or axes

    @property
    def column_names(self) -> list[str]:
        """Return each axis's name in a table. Axes that share a letter go by their number."""
        names = self.names
        return [name if names.count(name) == 1 else f"axis{a}" for a, name in enumerate(names)]

    @property
    def named_spacing(self) -> dict[str, Quantity]:
        """Return the known spacings by axis name, or by number where axes share a letter."""
        names = self.names
        return {
            name if names.count(name) == 1 else str(axis): step
            for axis, (name, step) in enumerate(zip(names, self.spacing, strict=True))
            if step
        }

    @property
    def channel_axis(self) -> int | None:
        """Return the axis of channels, series or colours."""
        return next((self.axes.index(one) for one in "CS" if one in self.axes), None)

    def channel(self, key: str | int) -> int:
        """Return the index of a channel, by its name or its number."""
        axis = self.channel_axis
        names = self.metadata.channel_names
        if axis is not None and self.axes[axis] == "S":
            names = names or self.metadata.colour_names
        if axis is None and not (self.metadata.table or self.metadata.encoding or names):
            raise ShapeError(
                f"there is no channel {key!r}, since the axes are {self.axes}; --layout labels one "
                f"as C, and --slice takes a part"
            )
        count = 1 if axis is None else self.shape[axis]
        if isinstance(key, int):
            if not -count <= key < count:
                raise ShapeError(
                    f"there is no channel {key}: they are numbered from 0 to {count - 1}"
                )
            return key % count
        for same in str, str.casefold:
            found = [index for index, name in enumerate(names[:count]) if same(name) == same(key)]
            if len(found) > 1:
                raise ShapeError(
                    f"several channels are named {key!r}; give a number, counted from 0"
                )
            if found:
                return found[0]
        known = (
            f"the names are {', '.join(map(repr, names[:20]))}"
            if names
            else "they have no names, so give a number"
        )
        if (coordinate := self.coordinate(0)) and coordinate.name == key:
            known = "that is the coordinate, and --coordinate none makes it a series"
        raise ShapeError(f"there is no channel {key!r}: {known}")

    def coordinate(self, axis: int) -> Column | None:
        """Return the listed positions of an axis, if it has such."""
        own = self.dimensions[axis].coordinate if axis < len(self.dimensions) else None
        return own if isinstance(own, Column) else None

    def step_in(self, length: Quantity, axis: int) -> float:
        """Return the distance between an axis's samples, in the unit of a length along it."""
        if not length.unit:
            return 1.0
        self.require_even([axis])
        spacing = self.distance(axis)
        name = self.names[axis]
        if spacing is None:
            if length.measures == "time":
                raise ParameterError(
                    f"times and frequencies need the spacing of axis {name}, which is unknown; "
                    f"give its rate or its step, as in --spacing {name}=250Hz or {name}=4ms"
                )
            lacking = [
                f"{own}=1{length.unit}"
                for index, own in enumerate(self.names)
                if own == name or (own in "zyx" and self.distance(index) is None)
            ]
            raise ParameterError(
                f"{length} needs the spacing of axis {name}, which is unknown; "
                f"give it, as in --spacing {','.join(lacking)}, or give the length in samples"
            )
        if (coordinate := self.coordinate(axis)) and not self.spacing[axis]:
            coordinate.unit_for(length.unit, name)
        if spacing.measures != length.measures:
            raise ParameterError(
                f"{length} measures {length.measures}, but axis {name} is spaced in "
                f"{spacing.unit}; give that axis a length such as 1{spacing.unit}, or set --spacing"
            )
        return spacing.to(length.unit)

    def signal_axes(self, keys: tuple[AxisKey, ...] | None) -> list[int]:
        """Return the named axes, or else the signal axes, less those of one sample."""
        axes = chosen_axes(keys, self.axes)
        if keys is not None or self.metadata.is_bare:
            return axes
        return [axis for axis in axes if self.shape[axis] != 1] or axes

    def line_axis(self, keys: tuple[AxisKey, ...] | None, work: str, remedy: str = "--axis") -> int:
        """Return the one axis that some work runs along: as named, or time, or the signal axis."""
        if keys is None and "T" in self.axes:
            return self.axes.index("T")
        axes = self.signal_axes(keys)
        if len(axes) != 1:
            raise ShapeError(
                f"{work} runs along one axis, and the axes are {self.axes or 'none'}; choose it "
                f"with {remedy}"
            )
        return axes[0]

    def assigned(self, values: PerAxis[T], keys: tuple[AxisKey, ...] | None) -> dict[int, T]:
        """Return the value of each axis that gets one. A lone value is for the signal axes."""
        if values.is_for_all:
            return dict.fromkeys(self.signal_axes(keys), values.values[0])
        return values.assign(self.axes, keys)

    def require_no_mixing(self, axes: Collection[int], are_named: bool) -> None:
        """Refuse to work along axes that may hold channels or colours, unless they were named."""
        in_time = [
            axis
            for axis in axes
            if (step := self.spacing[axis]) and step.measures == "time"
            if self.axes[axis] in ALL_UNLABELLED and self.shape[axis] > 1
        ]
        if len(in_time) > 1:
            longest = max(in_time, key=self.shape.__getitem__)
            layout = {2: "CT" if longest else "TC"}.get(len(self.shape), "TC, or the like")
            raise ShapeError(
                f"{len(in_time)} axes of shape {self.shape} are spaced in time, but only one can "
                f"be time, and the channels would mix; label them, as with --layout {layout}"
            )
        last = len(self.shape) - 1
        if last in axes and len(axes) > 1 and not are_named and self.may_end_in_colours:
            layout = "ZYX".rjust(last, "Q")[-last:] + "S"
            raise ShapeError(
                f"the last axis has {self.shape[last]} samples and no label, so it may hold "
                f"colours, which would mix; if it does, give --layout {layout}, and if not, "
                f"give --axes {','.join(map(str, sorted(axes)))}"
            )

    @property
    def may_end_in_colours(self) -> bool:
        """Whether an unlabelled last axis has the length of RGB or RGBA, and stands out by it."""
        if len(self.shape) < 2 or self.shape[-1] not in (3, 4) or self.metadata.is_bare:
            return False
        # tifffile labels any array's last two axes Y and X, whatever they hold.
        is_unlabelled = any(label in ALL_UNLABELLED for label in self.axes[-1::-2][:2])
        is_like_a_picture = len(self.shape) > 2 and self.dtype == np.uint8
        return is_unlabelled and (max(self.shape) > 4 or is_like_a_picture)

    def distance(self, axis: int) -> Quantity | None:
        """Return the spacing of an axis, or else the usual step of its coordinate."""
        coordinate = self.coordinate(axis)
        return self.spacing[axis] or (coordinate.spacing if coordinate else None)

    def require_even(self, axes: Iterable[int]) -> None:
        """Refuse uneven positions, unless the user has given them a spacing."""
        for axis in axes:
            own = self.coordinate(axis)
            if own is None or own.is_even or own.assumed_step or own.spacing is None:
                continue
            name = self.names[axis]
            usual = own.spacing
            step = usual if own.holds_times or own.unit else f"{usual.value:g}"
            resample = f"--step {step}" if self.metadata.table else f"--step {name}={step}"
            label = own.label if own.name else f"of {name}"
            raise ShapeError(
                f"the coordinate {label} is unevenly spaced; first resample it with "
                f"interp {resample}, or take it as even with --spacing {name}={usual}"
            )

    def require_ordered(self, axis: int) -> None:
        """Refuse rows whose neighbours are not those of their coordinate."""
        own = self.coordinate(axis)
        if own is None or own.assumed_step or own.values.dtype.kind not in "iufmM":
            return
        if len(own.values) > 2 and not own.is_ordered:
            raise ShapeError(
                f"the coordinate {own.label} has gaps or is out of order; sort the rows, as "
                "interp --step does, or count them as they stand with --coordinate none"
            )

    def transposed(self, order: Sequence[int]) -> Self:
        shape = tuple(self.shape[axis] for axis in order)
        result = replace(self, shape=shape, dimensions=tuple(self.dimensions[a] for a in order))
        if made := self.metadata.spectrum:
            places = [list(order).index(axis) for axis in range(len(order))]
            return result.with_metadata(spectrum=made.moved(places, len(order)))
        return result

    def relabelled(self, layout: str | None, spacing: PerAxis[Quantity] | None) -> Self:
        """Apply ``--layout``, then ``--spacing``."""
        result = self if layout is None else self._with_layout(parse_layout(layout))
        return result if spacing is None else result.with_spacing(spacing.assign(result.axes))

    def _with_layout(self, labels: str) -> Self:
        if len(labels) != len(self.shape):
            raise ShapeError(
                f"layout {labels} has {len(labels)} letters for an array of shape {self.shape}"
            )
        dimensions = []
        for one, letter, old, new in zip(
            self.dimensions, labels, self.names, axis_names(labels), strict=True
        ):
            coordinate = one.coordinate
            if isinstance(coordinate, Grid) and old != new:
                # A z step says nothing about an axis that turns out to be time, nor the reverse.
                coordinate = Grid.of(one.spacing) if {old, new} <= set("zyx") else None
            dimensions.append(Axis(letter, coordinate, one.name))
        metadata = self.metadata
        if labels.find("C") != self.axes.find("C"):
            metadata = metadata.of_channels(())
        if labels.find("S") != self.axes.find("S"):
            metadata = replace(metadata, photometric=None, extra_samples=())
        return replace(self, dimensions=tuple(dimensions), metadata=metadata)
