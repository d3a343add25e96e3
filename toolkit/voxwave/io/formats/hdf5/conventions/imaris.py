"""Imaris: a padded volume for each level, time and channel, with its settings as text."""

import posixpath
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.coordinates import STAGE, Axis, Coordinate, Grid
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, Shape, format_shape
from voxwave.core.units import declared_spacing
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5.conventions.contract import OpenFile, Recording, number, text
from voxwave.io.formats.shared.channel_colours import ramp
from voxwave.io.views.base import View

_VOLUME = re.compile(r"DataSet(\d*)/ResolutionLevel (\d+)/TimePoint \d+/Channel \d+/Data")


def recordings(file: OpenFile) -> dict[str, Recording]:
    found = {}
    for image in file.numbered("", r"DataSet(\d*)"):
        info = image.replace("DataSet", "DataSetInfo")
        for place, name in enumerate(file.numbered(image, r"ResolutionLevel (\d+)")):
            level = f"{image}/{name}"
            times = file.numbered(level, r"TimePoint (\d+)")
            channels = file.numbered(f"{level}/TimePoint 0", r"Channel (\d+)")
            if channels:
                paths = [[f"{level}/{time}/{one}/Data" for one in channels] for time in times]
                settings = [file.find(f"{info}/{one}") for one in channels]
                clock = _times(file.find(f"{info}/TimeInfo"), len(times))
                found[level] = Recording(paths, place == 0, clock, _channels(settings))
    return found


def interpret(file: OpenFile, path: str, source: Source) -> Source:
    match = _VOLUME.fullmatch(path)
    stored = source.description.shape
    if not match or len(stored) != 3:
        return source
    channel = file.find(posixpath.dirname(path))
    image = file.find(f"DataSetInfo{match[1]}/Image")
    sizes = []
    for letter, padded in zip("ZYX", stored, strict=True):
        # Each coarser level halves some axes, which shows only in its own sizes.
        otherwise = number(image, letter, padded) if match[2] == "0" else padded
        sizes.append(number(channel, f"ImageSize{letter}", otherwise))
    if not all(1 <= size <= padded for size, padded in zip(sizes, stored, strict=True)):
        given = " × ".join(f"{size:g}" for size in sizes)
        raise FormatError(
            f"the Imaris file is damaged: it gives a size of {given} to a volume of "
            f"{format_shape(stored)}; copy or export it again"
        )
    shape = tuple(map(int, sizes))
    return _Unpadded(source, shape, _axes(image, shape))


def _axes(image: Any, shape: Shape) -> tuple[Axis, ...]:
    """Return z, y and x. The extents are of the outer edges, and are numbered from x."""
    starts = [number(image, f"ExtMin{axis}") for axis in (2, 1, 0)]
    ends = [number(image, f"ExtMax{axis}") for axis in (2, 1, 0)]
    axes = []
    for letter, start, end, length in zip("ZYX", starts, ends, shape, strict=True):
        step = declared_spacing(abs(end - start) / length, text(image, "Unit") or "um", "length")
        grid = Grid.of(step)
        if grid and any(starts) and start < end:
            grid = replace(grid, start=start + grid.step / 2, reference=STAGE)
        axes.append(Axis(letter, grid))
    return tuple(axes)


def _times(info: Any, count: int) -> Coordinate | None:
    with suppress(ValueError, TypeError):
        dates = [datetime.fromisoformat(text(info, f"TimePoint{n + 1}")) for n in range(count)]
        seconds = np.array([(date - dates[0]).total_seconds() for date in dates])
        if count > 1 and (np.diff(seconds) > 0).all():
            listed = Column("", seconds, unit="s")
            return Grid.of(listed.spacing) if listed.is_even else listed
    return None


def _channels(settings: list[Any]) -> Metadata:
    """Return the names, colours and ranges, each of them only if every channel has it."""
    names = tuple(text(one, "Name") for one in settings)
    is_named = len(names) > 1 and all(names) and "(name not specified)" not in names
    metadata = Metadata(channel_names=names if is_named else ())
    with suppress(ValueError, OverflowError):
        colours = (text(one, "Color").split() for one in settings)
        tables = [ramp(bytes(round(255 * float(part)) for part in one)) for one in colours]
        metadata = replace(metadata, channel_luts=tuple(tables))
    with suppress(ValueError):
        ends = (text(one, "ColorRange").split() for one in settings)
        ranges = tuple((float(low), float(high)) for low, high in ends)
        if np.isfinite(ranges).all():
            metadata = replace(metadata, channel_ranges=ranges)
    return metadata


class _Unpadded(View):
    """A volume without the zeros that fill its last chunks, and without z if it is one plane."""

    def __init__(self, base: Source, shape: Shape, axes: tuple[Axis, ...]) -> None:
        super().__init__(base)
        self._is_plane = shape[0] == 1
        kept = slice(1 if self._is_plane else 0, None)
        own = base.description.with_metadata(name="")
        self.description = replace(own, shape=shape[kept], dimensions=axes[kept])
        self.grain = tuple(map(min, base.grain, shape))[kept]
        self.chunks = base.chunks and self.grain

    def read(self, box: Box, out: HostArray) -> None:
        if self._is_plane:
            self.base.read((range(1), *box), out[np.newaxis])
        else:
            self.base.read(box, out)
