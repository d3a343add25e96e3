"""The datasets of an image's times and channels, as one source."""

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from voxwave.core.coordinates import Axis
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, format_shape
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5.conventions.contract import Recording
from voxwave.io.views.base import View

# The library keeps a cache of chunks for each dataset that is open.
_MOST_OPEN = 4


def joined(recording: Recording, open_dataset: Callable[[str], Source]) -> Source:
    """Return the recording, whose datasets are opened only when they are read."""
    if sum(map(len, recording.paths)) == 1:
        source = open_dataset(recording.paths[0][0])
    else:
        source = _Joined(recording, open_dataset)
    if channels := recording.metadata:
        source.description = source.description.with_metadata(
            channel_names=channels.channel_names,
            channel_luts=channels.channel_luts,
            channel_ranges=channels.channel_ranges,
        )
    return source


class _Joined(View):
    """It has an axis of times, and one of channels, only where there are several."""

    def __init__(self, recording: Recording, open_dataset: Callable[[str], Source]) -> None:
        self._paths = recording.paths
        self._open = lru_cache(_MOST_OPEN)(open_dataset)
        super().__init__(self._open(self._paths[0][0]))
        self._counts = (len(self._paths), len(self._paths[0]))
        both = (Axis("T", recording.times), Axis("C"))
        added = [axis for axis, count in zip(both, self._counts, strict=True) if count > 1]
        own = self.base.description
        self.description = replace(
            own,
            shape=(*(count for count in self._counts if count > 1), *own.shape),
            dimensions=(*added, *own.dimensions),
        )
        self.grain = (1,) * len(added) + self.base.grain
        self.chunks = self.base.chunks and (1,) * len(added) + self.base.chunks

    def read(self, box: Box, out: HostArray) -> None:
        for axis, count in enumerate(self._counts):
            if count == 1:
                box = (*box[:axis], range(1), *box[axis:])
                out = out[(slice(None),) * axis + (None,)]
        times, channels, *within = box
        for time, channel in itertools.product(times, channels):
            part = self._part(self._paths[time][channel])
            part.read(tuple(within), out[time - times.start, channel - channels.start])

    def _part(self, path: str) -> Source:
        part = self._open(path)
        own = part.description
        first = self.base.description
        if (own.shape, own.dtype) != (first.shape, first.dtype):
            raise FormatError(
                f"{path} is {format_shape(own.shape)} {own.dtype}, but the first volume is "
                f"{format_shape(first.shape)} {first.dtype}; give one's path to --select"
            )
        return part
