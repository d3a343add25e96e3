"""``--stack``: many inputs of one shape as one source, along a new first axis."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from voxwave.core.axes import UNLABELLED, PerAxis
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError, FormatError, ShapeError, errors_about
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata
from voxwave.core.pairing import (
    Order,
    Reorder,
    channels_like,
    mismatch,
    order_like,
    reordered,
)
from voxwave.core.regions import Box
from voxwave.core.spectra import Spectrum
from voxwave.core.step import Findings, Tally
from voxwave.core.units import Quantity
from voxwave.io.contract import Source
from voxwave.io.input_file import InputFile

# What a stack says only if all of its inputs say it.
_SHARED = ("name", "unit", "kind", "attributes", "channel_names", "notes")


class Stacked(Source):
    """A stack that opens a file only while reading it, since a process can hold only so many."""

    def __init__(
        self,
        files: Sequence[InputFile],
        open_one: Callable[[InputFile], Source],
        layout: str | None = None,
        spacing: PerAxis[Quantity] | None = None,
    ) -> None:
        """The caller applies ``layout`` and ``spacing``. An axis that gets a spacing may differ."""
        self._files = files
        self._open_one = open_one
        # Two readers of one spooled pipe would share a file position.
        self._locks = [threading.Lock() for _ in files]
        with self._opened(0) as first:
            self._layer = layer = first.description
            self.format = first.format
            self.grain = (1, *first.grain)
        label = "T" if "z" in layer.names else "Z"
        new_axis = Axis(label if label not in layer.axes and "X" in layer.axes else UNLABELLED)
        stack = Description((len(files), *layer.shape), layer.dtype, (new_axis, *layer.dimensions))
        stack = stack.relabelled(layout, None)
        self._names = stack.names[1:]
        self._overruled = {axis - 1 for axis in spacing.assign(stack.axes)} if spacing else set()
        dimensions = layer.dimensions
        metadata = layer.metadata
        warnings = []
        stamps: dict[str, object] = {}
        for index in range(len(files)):
            with self._opened(index) as source:
                found = reordered(source.description, self._order(source.description))
                self._require_same_grid(found)
                stamps |= source.stamps
                self.grain_bytes = max(self.grain_bytes, source.grain_bytes)
                dimensions = tuple(map(_common_axis, dimensions, found.dimensions, layer.shape))
                metadata = _common_metadata(metadata, found.metadata)
                warnings += [f"{files[index].name}: {message}" for message in source.warnings]
        self.warnings = (*warnings, *self._losses(dimensions, metadata))
        self.stamps = stamps
        self.description = replace(
            layer,
            shape=stack.shape,
            dimensions=(new_axis, *dimensions),
            metadata=replace(metadata, table=None),
        )

    def read(self, box: Box, out: HostArray) -> None:
        part = box[1:]
        for position, index in enumerate(box[0]):
            with self._opened(index) as source:
                if order := self._order(source.description):
                    step = Reorder(source.description, order)
                    block = source.load(tuple(spans[0] for spans in step.needs(part)))
                    out[position, ...] = step.apply([block], part, Tally(part, Findings()), None)
                else:
                    source.read(part, out[position, ...])

    @contextmanager
    def _opened(self, index: int) -> Iterator[Source]:
        file = self._files[index]
        with errors_about(file.name), self._locks[index], self._open_one(file) as source:
            yield source

    def _order(self, found: Description) -> Order:
        """Return the reordering that pairs an input's samples with those of the first."""
        layer = self._layer
        first = self._files[0].name
        if (found.shape, found.names) != (layer.shape, layer.names):
            raise ShapeError(
                f"it is {found.shape} {found.axes} but {first} is {layer.shape} {layer.axes}; "
                "only inputs of one shape can be stacked"
            )
        if found.dtype != layer.dtype:
            raise DTypeError(
                f"it is {found.dtype} but {first} is {layer.dtype}; convert them to one type first"
            )
        if str(found.metadata.nodata) != str(layer.metadata.nodata):
            raise FormatError(f"it marks missing data differently from {first}")
        order = order_like(layer, found, range(len(layer.shape)))
        try:
            order |= channels_like(layer, found)
        except ShapeError as error:
            raise ShapeError(f"{error} in a convert of each input, and stack those") from None
        if reordered(found, order).metadata.scalings != layer.metadata.scalings:
            raise FormatError(f"its scale or offset differs from that of {first}; give --unscale")
        return order

    def _require_same_grid(self, found: Description) -> None:
        layer = self._layer
        differences = {}
        for axis, length in enumerate(layer.shape):
            if length == 1 or axis in self._overruled:
                continue
            what = mismatch(layer.dimensions[axis], found.dimensions[axis], length)
            # Tables are often recordings of one kind that start at other times.
            if what and not (layer.metadata.table and what == "positions"):
                differences[axis] = what
        if not differences:
            return
        names = " and ".join(self._names[axis] for axis in differences)
        what = next(iter(differences.values()))
        remedy = "reproject it" if what.startswith("systems") else "resample it with interp --like"
        if all(layer.spacing[axis] for axis in differences):
            steps = ",".join(f"{self._names[axis]}={layer.spacing[axis]}" for axis in differences)
            remedy += f", or stack them as they are with --spacing {steps}"
        raise ShapeError(
            f"it and {self._files[0].name} lie on grids that differ: along {names} they have other "
            f"{what}; {remedy}"
        )

    def _losses(self, dimensions: Sequence[Axis], metadata: Metadata) -> Iterator[str]:
        """Yield a warning for each thing that the first input says and the stack cannot."""
        layer = self._layer
        changed = [
            axis
            for axis, one in enumerate(dimensions)
            if axis not in self._overruled and one != layer.dimensions[axis]
        ]
        if any(dimensions[axis].spacing is None and layer.spacing[axis] for axis in changed):
            yield "the inputs differ in spacing, so the stack has none; --spacing sets it"
        if metadata.table and (changed or metadata.table.text):
            yield "a stack of tables holds only their series"
        elif moved := [self._names[axis] for axis in changed if layer.coordinate(axis)]:
            names = " and ".join(moved)
            yield f"the inputs differ in their positions along {names}, so the stack has none"
        if layer.metadata.unit != metadata.unit:
            yield "the inputs differ in the unit of their values, so the stack has none"


def _common_axis(ours: Axis, theirs: Axis, length: int) -> Axis:
    """Return an axis that says only what holds for both."""
    own = ours.coordinate
    other = theirs.coordinate
    if own is None or other is None:
        return ours.with_coordinate(None)
    if isinstance(own, Grid) and own.reference is None and own.start:
        is_same = own == other
    elif isinstance(other, Grid) and other.reference is None:
        is_same = False
    else:
        # A step that is only assumed would pass for an agreement of positions.
        bare = [
            one.with_coordinate(replace(at, assumed_step=None))
            for one, at in ((ours, own), (theirs, other))
        ]
        is_same = not mismatch(bare[0], bare[1], length)
    if is_same and not mismatch(ours, theirs, length):
        return ours
    steps = [Axis(coordinate=Grid.of(one.spacing)) for one in (ours, theirs)]
    has_same_step = theirs.spacing and not mismatch(steps[0], steps[1], 2)
    return ours.with_coordinate(steps[0].coordinate if has_same_step else None)


def _common_metadata(ours: Metadata, theirs: Metadata) -> Metadata:
    # Attributes may hold NaN, which does not compare as equal.
    differing = (
        name for name in _SHARED if repr(getattr(ours, name)) != repr(getattr(theirs, name))
    )
    common = replace(ours, **{name: getattr(Metadata(), name) for name in differing})
    return replace(common, spectrum=_common_spectrum(ours.spectrum, theirs.spectrum))


def _common_spectrum(ours: Spectrum | None, theirs: Spectrum | None) -> Spectrum | None:
    """Return a record that inverts both, or one that refuses if none does."""
    if ours is None or theirs is None:
        known = ours or theirs
        return known and known.broken()
    ours.require_like(theirs)
    layouts = [[(one.place, one.frames) for one in made.axes] for made in (ours, theirs)]
    if layouts[0] != layouts[1] or not theirs.is_whole:
        return ours.broken()
    axes = []
    for own, other in zip(ours.axes, theirs.axes, strict=True):
        if repr(own.signal) != repr(other.signal):
            own = own._replace(signal=own.signal.with_coordinate(Grid.of(own.signal.spacing)))
        axes.append(own)
    return replace(ours, axes=tuple(axes))
