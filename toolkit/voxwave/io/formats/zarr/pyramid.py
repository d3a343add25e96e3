"""The coarser levels of an OME-Zarr image. Each halves y and x, and is made from the one before."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import result_type
from voxwave.core.inputs import HostArray, Input
from voxwave.core.metadata import Kind
from voxwave.core.missing import has_marker, marker_to_nan
from voxwave.core.regions import Box, Shape, ceil_div, tiles, whole
from voxwave.io.sink import Sink
from voxwave.system.parallel import in_parallel

# Under auto, the coarsest level is no larger.
_OVERVIEW = 256


class Levels(NamedTuple):
    #: 0 for auto.
    number: int = 1
    #: mean or nearest; None leaves it to the data.
    method: str | None = None

    def of(self, image: Description) -> list[Description]:
        """Return the description of each level, the finest first."""
        levels = [image]
        while len(levels) != self.number:
            sides = [levels[-1].shape[axis] for axis in halved_axes(image)]
            if max(sides, default=0) <= (1 if self.number else _OVERVIEW) or not image.size:
                break
            shape = tuple(
                ceil_div(n, 2) if a in halved_axes(image) else n
                for a, n in enumerate(levels[-1].shape)
            )
            levels.append(replace(image, shape=shape))
        return levels

    def takes_means(self, image: Description) -> bool:
        """Return whether to average. A mean of labels or of a marker would be another number."""
        dtype = image.dtype
        is_marked = image.metadata.kind in (Kind.MASK, Kind.LABELS)
        is_labels = is_marked or dtype.kind == "b" or (dtype.kind in "iu" and dtype.itemsize > 2)
        return self.method == "mean" if self.method else not (is_labels or has_marker(image))


def halved_axes(image: Description) -> list[int]:
    return [axis for axis, name in enumerate(image.names) if name in "yx"]


def write_halved(
    finer: Input, sink: Sink, level: Description, chunks: Shape, takes_means: bool
) -> None:
    axes = halved_axes(level)

    def write(chunk: Box) -> None:
        pairs = enumerate(zip(chunk, finer.description.shape, strict=True))
        values = finer.load(
            tuple(
                range(2 * span.start, min(2 * span.stop, n)) if a in axes else span
                for a, (span, n) in pairs
            )
        )
        if takes_means:
            values = _averaged(values, axes, level)
        else:
            for axis in axes:
                values = values[(slice(None),) * axis + (slice(None, None, 2),)]
        sink.write(chunk, values.astype(level.dtype))

    in_parallel(write, tiles(whole(level.shape), chunks))


def _averaged(values: HostArray, axes: list[int], level: Description) -> HostArray:
    values = np.asarray(marker_to_nan(values, level))
    for axis in axes:
        values = _means(values, axis)
    if has_marker(level):
        values = np.where(np.isnan(values), np.array(level.metadata.nodata), values)
    return np.rint(values) if level.dtype.kind in "biu" else values


def _means(values: HostArray, axis: int) -> HostArray:
    """Return the mean of each pair. A last sample without a partner stands alone."""
    lines = np.moveaxis(values, axis, 0)
    means = lines[::2].astype(result_type(values.dtype))
    with np.errstate(all="ignore"):
        means[: len(lines) // 2] = (
            means[: len(lines) // 2] / 2 + lines[1::2].astype(means.dtype) / 2
        )
    return np.moveaxis(means, 0, axis)
