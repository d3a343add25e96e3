"""``--stack``: many inputs of one shape as one source, along a new first axis."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from voxwave.core.axes import UNLABELLED
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError, FormatError, ShapeError, errors_about
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box
from voxwave.core.units import Quantity
from voxwave.formats.base import Source
from voxwave.formats.inputs import InputFile


def _is_same(first: Quantity | None, second: Quantity | None) -> bool:
    """Whether two spacings agree, in whatever units they are given."""
    if first is None or second is None or first.measures != second.measures:
        return False
    return math.isclose(first.value, second.to(first.unit), rel_tol=1e-6)


class Stacked(Source):
    """Opens a file only while reading it, since there may be more than a process can hold open."""

    def __init__(self, files: Sequence[InputFile], open_one: Callable[[InputFile], Source]) -> None:
        self._files, self._open_one = files, open_one
        # Two readers of one spooled pipe would share a file position.
        self._locks = [threading.Lock() for _ in files]
        with self._opened(0) as first:
            self._layer = layer = first.description
            self.format, self.grain = first.format, (1, *first.grain)
        spacing, metadata, warnings = layer.spacing, layer.metadata, []
        stamps: dict[str, object] = {}
        for index in range(len(files)):
            with self._opened(index) as source:
                self._check(source.description)
                stamps |= source.stamps
                self.grain_bytes = max(self.grain_bytes, source.grain_bytes)
                pairs = zip(spacing, source.description.spacing, strict=True)
                spacing = tuple(ours if _is_same(ours, theirs) else None for ours, theirs in pairs)
                if source.description.metadata.channel_names != metadata.channel_names:
                    metadata = replace(metadata, channel_names=())
                if source.description.metadata.notes != metadata.notes:
                    metadata = replace(metadata, notes="")
                warnings += [f"{files[index].name}: {message}" for message in source.warnings]
        if spacing != layer.spacing:
            warnings.append(
                "the inputs differ in spacing, so the stack has none; --spacing sets it"
            )
        if metadata.table and (layer.coordinate(0) or metadata.table.text):
            warnings.append("a stack of tables holds only their series")
        self.warnings, self.stamps = tuple(warnings), stamps
        label = "T" if "z" in layer.names else "Z"
        self.description = replace(
            layer,
            shape=(len(files), *layer.shape),
            dimensions=(
                Axis(label if label not in layer.axes and "X" in layer.axes else UNLABELLED),
                *(
                    one if step == one.spacing else one.with_coordinate(None)
                    for one, step in zip(layer.dimensions, spacing, strict=True)
                ),
            ),
            metadata=replace(metadata, table=None),
        )

    def read(self, box: Box, out: HostArray) -> None:
        for position, index in enumerate(box[0]):
            with self._opened(index) as source:
                self._check(source.description)
                source.read(box[1:], out[position, ...])

    @contextmanager
    def _opened(self, index: int) -> Iterator[Source]:
        file = self._files[index]
        with errors_about(file.name), self._locks[index], self._open_one(file) as source:
            yield source

    def _check(self, found: Description) -> None:
        layer, first = self._layer, self._files[0].name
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
        if found.metadata.scalings != layer.metadata.scalings:
            raise FormatError(f"its scale or offset differs from that of {first}; give --unscale")
