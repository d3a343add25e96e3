"""The table of spots: collecting those of all blocks, and naming its columns."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.coordinates import Grid
from voxwave.core.description import Description
from voxwave.core.measurements import Measurements, Position
from voxwave.core.metadata import Metadata
from voxwave.core.step import Report
from voxwave.core.units import counted
from voxwave.ops.spots.labels import LabelImage
from voxwave.ops.spots.merging import merge_plateaus, thin_out, without_rings
from voxwave.ops.spots.peaks import SPOT, only
from voxwave.ops.spots.scales import Scales


class Found(NamedTuple):
    """Of one block."""

    spots: list[Any]
    #: The numbers of its images, and the level of each at each scale.
    images: Any
    levels: Any


@lru_cache(maxsize=8)
def _layout(scales: Scales) -> tuple[dict[str, tuple[int, float]], tuple[Position, ...]]:
    """The axis and the factor of each column that holds a position, and those with a unit."""
    source, names = scales.source, scales.source.column_names
    in_space = [a for a, name in enumerate(source.names) if a in scales.searched or name in "zyx"]
    order = [*(axis for axis in scales.others if axis not in in_space), *in_space]
    columns = {names[axis]: (axis, 1.0) for axis in order}
    positions = []
    for axis in in_space:
        if step := source.spacing[axis]:
            positions.append(position := Position(names[axis], step.unit))
            columns[position.name] = axis, step.value
    return columns, tuple(positions)


def _in_the_world(source: Description) -> dict[Position, tuple[int, float, float]]:
    """Where the first sample does not lie at 0: each column's axis, spacing and origin."""
    grids = {
        axis: one.coordinate
        for axis, one in enumerate(source.dimensions)
        if isinstance(one.coordinate, Grid) and one.spacing and source.names[axis] in "zyx"
    }
    if not any(grid.start or grid.reference is not None for grid in grids.values()):
        return {}
    return {
        Position(f"{source.names[axis]}_world", grid.unit): (axis, grid.step, grid.start)
        for axis, grid in grids.items()
    }


def table_of(scales: Scales, has_labels: bool) -> Description:
    """Without rows."""
    columns, positions = _layout(scales)
    world = _in_the_world(scales.source)
    names = (*columns, "sigma", "response", "intensity", *(one.name for one in world))
    names += ("label",) if has_labels else ()
    metadata = Metadata(channel_names=names, table=Measurements(positions=(*positions, *world)))
    return Description.labelled((0, len(names)), np.dtype(float), "TC", (None, None), metadata)


def spot_rows(
    scales: Scales, blocks: list[Found], apart: Any | None, labels: LabelImage | None, is_auto: bool
) -> tuple[Any, Any]:
    """And the level of each image at each scale."""
    levels = np.zeros((math.prod(scales.images), len(scales.sizes)))
    for found in blocks:
        levels[found.images] = found.levels
    parts = [part for found in blocks for part in found.spots] or [np.zeros(0, SPOT)]
    spots = np.concatenate(parts) if parts[1:] else parts[0]
    if spots["flatness"].any():
        spots = merge_plateaus(spots, scales)
    if is_auto:
        spots = without_rings(only(spots, spots["is_edge"] == 0), scales)
    if apart is not None:  # ties go by the order, which must not be that of the blocks
        spots = thin_out(spots[_order(scales, spots)], np.array(scales.in_space(apart, 0.0)))
    placing, _ = _layout(scales)
    places = dict(zip(scales.searched[::-1], spots["position"].T[::-1], strict=False))
    if scales.others:
        indices = np.unravel_index(spots["image"], [max(n, 1) for n in scales.images])
        places.update(zip(scales.others, indices, strict=True))
    rows = np.empty((len(spots), len(placing) + 3))
    for column, (axis, factor) in enumerate(placing.values()):
        rows[:, column] = places[axis] * factor
    rows[:, -3] = np.array(scales.sizes)[spots["scale"]]
    rows[:, -2], rows[:, -1] = spots["response"], spots["intensity"]
    added = [
        places[axis] * step + start for axis, step, start in _in_the_world(scales.source).values()
    ]
    added += [labels.at(places, len(rows))] if labels else []
    rows = np.column_stack([rows, *added]) if added else rows
    return rows.take(_order(scales, spots), axis=0), levels


def _order(scales: Scales, spots: Any) -> Any:
    keys = spots["image"] * math.prod(scales.shape) + spots["place"]
    return (keys * len(scales.sizes) + spots["scale"]).argsort()


def spot_report(
    scales: Scales, count: int, threshold: float | tuple[float, ...] | None, levels: Any
) -> Report:
    found = counted(count, "spot")
    if isinstance(threshold, tuple):
        shown = ", ".join(f"{one:g}" for one in threshold)
        return Report({"threshold": list(threshold)}, (), (f"{found} above thresholds of {shown}",))
    if threshold is not None:
        return Report(
            {"threshold": threshold}, (), (f"{found} above a threshold of {threshold:g}",)
        )
    heights = levels / scales.gains
    shape = scales.images if len(scales.sizes) == 1 else (*scales.images, len(scales.sizes))
    field = heights.item() if heights.size == 1 else heights.reshape(shape).tolist()
    values = heights.ravel().tolist()
    ends = {f"{end(values):.4g}": None for end in (min, max) if values}
    summary = f"{found} above an automatic threshold of {' to '.join(ends)}" if ends else found
    return Report({"threshold": field}, (), (summary,))
