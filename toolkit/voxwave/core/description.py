"""Everything that is known about an array apart from its values."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from voxwave.core.axes import (
    ALL_UNLABELLED,
    UNLABELLED,
    AxisKey,
    PerAxis,
    axis_names,
    chosen_axes,
    parse_layout,
)
from voxwave.core.columns import Column, Columns
from voxwave.core.dtypes import DType
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.regions import Shape
from voxwave.core.units import Quantity

T = TypeVar("T")


@dataclass(frozen=True)
class Placement:
    """Where an image lies on the earth: the GeoTIFF tags, each None where the file has none."""

    pixel_scale: tuple[float, ...] | None
    tiepoints: tuple[float, ...] | None
    transformation: tuple[float, ...] | None
    keys: tuple[int, ...] | None
    double_params: tuple[float, ...] | None
    ascii_params: str | None

    def key(self, number: int) -> int | None:
        """The value of a GeoKey that is stored in the directory itself."""
        keys = self.keys or ()
        entries = (keys[start : start + 4] for start in range(4, len(keys) - 3, 4))
        return next(
            (value for key, where, _, value in entries if (key, where) == (number, 0)), None
        )

    def resampled(self, x: tuple[float, float] = (0, 1), y: tuple[float, float] = (0, 1)) -> Self:
        """For samples taken from a (start, step) on each axis: each stays where it is on earth."""
        # Raster coordinates count from a pixel's corner, unless GTRasterTypeGeoKey says its centre.
        corner = 0.0 if self.key(1025) == 2 else 0.5
        left, top = (start + corner * (1 - step) for start, step in (x, y))
        scale, points, matrix = self.pixel_scale, self.tiepoints, self.transformation
        if points and scale and len(points) == 6:
            i, j, k, east, north, height = points
            points = (0, 0, k, east + (left - i) * scale[0], north - (top - j) * scale[1], height)
        elif points:
            table = np.reshape(points, (-1, 6)) - (left, top, 0, 0, 0, 0)
            points = tuple((table / (x[1], y[1], 1, 1, 1, 1)).ravel().tolist())
        if scale:
            scale = (scale[0] * x[1], scale[1] * y[1], *scale[2:])
        if matrix:
            raster = np.diag([x[1], y[1], 1.0, 1.0])
            raster[:2, 3] = left, top
            matrix = tuple((np.reshape(matrix, (4, 4)) @ raster).ravel().tolist())
        return replace(self, pixel_scale=scale, tiepoints=points, transformation=matrix)


class Frames(NamedTuple):
    """How a complex spectrogram was made, so that it can be inverted."""

    #: That of the frames. Their bins lie on the next.
    axis: int
    frame: int
    hop: int
    #: Of each transform.
    length: int
    window: str
    norm: str
    is_shifted: bool

    @classmethod
    def stored(cls, record: Any) -> Self | None:
        """From a file's JSON; None unless it is whole."""
        kinds = [int, int, int, int, str, str, bool]
        if not isinstance(record, dict) or [type(record.get(n)) for n in cls._fields] != kinds:
            return None
        found = cls(*(record[name] for name in cls._fields))
        return found if min(found.axis + 1, *found[1:4]) > 0 else None


class Scaling(NamedTuple):
    """A stored value means ``scale`` times it, plus ``offset``."""

    scale: float
    offset: float


@dataclass(frozen=True)
class Metadata:
    """What a file said that its result should say too."""

    channel_names: tuple[str, ...] = ()
    #: ImageJ's display table for each channel, 3 × 256 bytes.
    channel_luts: tuple[bytes, ...] = ()
    #: The values that each channel is shown from and to.
    channel_ranges: tuple[tuple[float, float], ...] = ()
    #: Of stored values that are only copied or shown: one for all, or one for each channel.
    scalings: tuple[Scaling, ...] = ()
    #: TIFF's PhotometricInterpretation and ExtraSamples, where they still apply.
    photometric: int | None = None
    extra_samples: tuple[int, ...] = ()
    placement: Placement | None = None
    #: Where the first sample lies, by the letter of each axis on which that is not 0.
    origin: tuple[tuple[str, Quantity], ...] = ()
    #: The value that marks missing samples in the data as it is now.
    nodata: float | None = None
    #: The type and the marker that the input was stored with, for ``--dtype same``.
    stored_dtype: DType | None = None
    stored_nodata: float | None = None
    table: Columns | None = None
    #: Where the data itself is dates: as in ``Column``.
    utc_offset: int | None = None
    #: For sound, whose full scale is 1: how to store it, as u8, i16, i24, i32, f32 or f64.
    encoding: str | None = None
    #: Once a step has worked on a sound: how the input was stored, for ``--dtype same``.
    stored_encoding: str | None = None
    #: WAV's mask of the speakers that the channels feed.
    speakers: int = 0
    frames: Frames | None = None
    #: Whether its integers number objects.
    holds_labels: bool = False
    #: Whether it is a caller's plain array, whose axes mean no more than they do in NumPy.
    is_bare: bool = False
    #: Free text about the measurement, such as ImageJ's Info. It may name a person.
    notes: str = ""
    #: What only the input's format knows, and no operation changes: one hashable value.
    extras: Any = None

    def without_channels(self) -> Self:
        """For a result whose C axis no longer holds the input's channels."""
        return replace(self.of_channels(()), speakers=0)

    def of_channels(self, indices: Sequence[int]) -> Self:
        def chosen(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return (
                tuple(values[index] for index in indices if index < len(values)) if values else ()
            )

        return replace(
            self,
            channel_names=chosen(self.channel_names),
            channel_luts=chosen(self.channel_luts),
            channel_ranges=chosen(self.channel_ranges),
            scalings=chosen(self.scalings) if self.scalings[1:] else self.scalings,
        )

    def in_other_units(self) -> Self:
        """For a result whose values are no longer on the input's scale."""
        if not (self.channel_ranges or self.notes):
            return self
        return replace(self, channel_ranges=(), notes="")

    def as_computed(self, dtype: DType) -> Self:
        """For values that are worked out from a sound: they may pass full scale, so stay floats."""
        if self.encoding is None:
            return self
        return replace(
            self,
            encoding="f64" if dtype.itemsize > 4 else "f32",
            stored_encoding=self.stored_encoding or self.encoding,
        )

    def moved(self, name: str, distance: Quantity | None) -> Self:
        """For a result that starts this much further along an axis; None if that is unknown."""
        origin = dict(self.origin)
        start = origin.pop(name, None)
        if distance:
            is_alike = start and start.measures == distance.measures
            before = start.to(distance.unit) if start and is_alike else 0.0
            origin[name] = Quantity(before + distance.value, distance.unit)
        return replace(self, origin=tuple(origin.items()))

    def without_colours(self) -> Self:
        """For a result whose samples no longer mean the input's colours."""
        return replace(self, photometric=None, extra_samples=())


@dataclass(frozen=True)
class Description:
    shape: Shape
    dtype: DType
    #: One upper-case letter an axis.
    axes: str
    #: The distance between samples on each axis, or None where it is unknown.
    spacing: tuple[Quantity | None, ...]
    metadata: Metadata = field(default_factory=Metadata)
    #: For an input that was asked for as a sparse matrix: how many it stores.
    entries: int | None = None

    def __hash__(self) -> int:
        # Every call of the library looks one up, and the metadata is slow to hash.
        return hash((self.shape, self.dtype, self.axes))

    @classmethod
    def bare(cls, shape: Shape, dtype: DType) -> Self:
        """An array without labels or spacing."""
        return cls(shape, dtype.newbyteorder("="), UNLABELLED * len(shape), (None,) * len(shape))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def names(self) -> str:
        """The letter by which options refer to each axis."""
        return axis_names(self.axes)

    @property
    def column_names(self) -> list[str]:
        """Of each axis in a table. Axes that share a letter go by their number."""
        names = self.names
        return [name if names.count(name) == 1 else f"axis{a}" for a, name in enumerate(names)]

    @property
    def named_spacing(self) -> dict[str, Quantity]:
        """The known spacings, by axis name; axes that share a letter go by their number."""
        names = self.names
        return {
            name if names.count(name) == 1 else str(axis): step
            for axis, (name, step) in enumerate(zip(names, self.spacing, strict=True))
            if step
        }

    @property
    def channel_axis(self) -> int | None:
        """That of channels, series or colours."""
        return next((self.axes.index(one) for one in "CS" if one in self.axes), None)

    def channel(self, key: str | int) -> int:
        """The index of a channel, by its name or its number."""
        axis, names = self.channel_axis, self.metadata.channel_names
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
            if found[1:]:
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
        return self.metadata.table.coordinate if self.metadata.table and axis == 0 else None

    def step_in(self, length: Quantity, axis: int) -> float:
        """The distance between the samples of an axis, in the unit of a length along it."""
        if not length.unit:
            return 1.0
        self.require_even([axis])
        spacing, name = self.distance(axis), self.names[axis]
        if spacing is None:
            raise ParameterError(
                f"{length} needs the spacing of axis {name}, which is unknown; "
                f"give it, as in --spacing {name}=1{length.unit}, or give the length in samples"
            )
        if spacing.measures != length.measures:
            raise ParameterError(
                f"{length} measures {length.measures}, but axis {name} is spaced in "
                f"{spacing.unit}; give that axis a length such as 1{spacing.unit}, or set --spacing"
            )
        if (coordinate := self.coordinate(axis)) and not self.spacing[axis]:
            coordinate.unit_for(length.unit)
        return spacing.to(length.unit)

    def signal_axes(self, keys: tuple[AxisKey, ...] | None) -> list[int]:
        """Return the named axes, or else the signal axes, less those of one sample."""
        axes = chosen_axes(keys, self.axes)
        if keys is not None or self.metadata.is_bare:
            return axes
        return [axis for axis in axes if self.shape[axis] != 1] or axes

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
        """The spacing of an axis, or else the usual step of its coordinate."""
        coordinate = self.coordinate(axis)
        return self.spacing[axis] or (coordinate.spacing if coordinate else None)

    def require_even(self, axes: Iterable[int]) -> None:
        """Refuse uneven rows, unless the user has given them a spacing."""
        coordinate = self.coordinate(0) if 0 in axes else None
        if coordinate is None or coordinate.is_even or self.spacing[0]:
            return
        usual = coordinate.spacing or Quantity(1, "s")
        step = usual if coordinate.holds_times or coordinate.unit else f"{usual.value:g}"
        raise ShapeError(
            f"the coordinate {coordinate.label} is unevenly spaced; first resample the rows with "
            f"interp --step {step}, or take them as even with --spacing {self.names[0]}={usual}"
        )

    def transposed(self, order: Sequence[int]) -> Self:
        shape, axes = tuple(self.shape[a] for a in order), "".join(self.axes[a] for a in order)
        return replace(self, shape=shape, axes=axes, spacing=tuple(self.spacing[a] for a in order))

    def relabelled(self, layout: str | None, spacing: PerAxis[Quantity] | None) -> Self:
        """Apply ``--layout``, then ``--spacing``."""
        result = self if layout is None else self._with_layout(parse_layout(layout))
        if spacing is None:
            return result
        given = spacing.assign(result.axes)
        steps = tuple(given.get(axis, step) for axis, step in enumerate(result.spacing))
        return replace(result, spacing=steps)

    def _with_layout(self, labels: str) -> Self:
        if len(labels) != len(self.shape):
            raise ShapeError(
                f"layout {labels} has {len(labels)} letters for an array of shape {self.shape}"
            )
        # A z step says nothing about an axis that turns out to be time, nor the reverse.
        spacing = tuple(
            step if old == new or {old, new} <= set("zyx") else None
            for old, new, step in zip(self.names, axis_names(labels), self.spacing, strict=True)
        )
        metadata = self.metadata
        if labels.find("C") != self.axes.find("C"):
            metadata = metadata.of_channels(())
        if labels.find("S") != self.axes.find("S"):
            metadata = replace(metadata, photometric=None, extra_samples=())
        if any(axis_names(labels).find(name) != self.names.find(name) for name in "yx"):
            metadata = replace(metadata, placement=None)
        if axis_names(labels) != self.names:
            metadata = replace(metadata, origin=())
        return replace(self, axes=labels, spacing=spacing, metadata=metadata)
