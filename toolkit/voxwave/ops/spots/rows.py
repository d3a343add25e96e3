"""The table of spots: collecting those of all blocks, and naming its columns."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.description import Description
from voxwave.core.measurements import Places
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


def _in_space(scales: Scales) -> list[int]:
    names = scales.source.names
    return [axis for axis, name in enumerate(names) if axis in scales.searched or name in "zyx"]


def _columns(scales: Scales, places: dict[int, Any], measured: dict[str, Any]) -> dict[str, Any]:
    """Return the columns by name, given the spots' indices on every axis."""
    along = Places(scales.source)
    in_space = _in_space(scales)
    names = scales.source.column_names
    columns = along.columns({a: places[a] for a in scales.others if a not in in_space})
    columns |= {names[axis]: places[axis] for axis in in_space}
    for axis in in_space:
        if position := along.position(axis):
            columns[position.name] = along.from_first(axis, places[axis])
    world = along.in_the_world(in_space)
    return columns | measured | {one.name: along.at(a, places[a]) for a, one in world.items()}


def table_of(scales: Scales, has_labels: bool) -> Description:
    """Without rows."""
    along = Places(scales.source)
    in_space = _in_space(scales)
    empty = np.zeros(0)
    places = dict.fromkeys(range(len(scales.source.shape)), empty)
    names = tuple(_columns(scales, places, dict.fromkeys(("sigma", "response", "intensity"))))
    names += ("label",) if has_labels else ()
    positions = [
        *filter(None, map(along.position, in_space)),
        *along.in_the_world(in_space).values(),
    ]
    table = along.measurements([a for a in scales.others if a not in in_space], positions)
    metadata = Metadata(channel_names=names, table=table)
    return Description.labelled((0, len(names)), np.dtype(float), "TC", metadata=metadata)


def spot_rows(
    scales: Scales, blocks: list[Found], apart: Any | None, labels: LabelImage | None, is_auto: bool
) -> tuple[Any, Any]:
    """And the level of each image at each scale."""
    levels = np.zeros((math.prod(scales.images), len(scales.sizes)))
    for found in blocks:
        levels[found.images] = found.levels
    parts = [part for found in blocks for part in found.spots] or [np.zeros(0, SPOT)]
    spots = np.concatenate(parts) if len(parts) > 1 else parts[0]
    if spots["flatness"].any():
        spots = merge_plateaus(spots, scales)
    if is_auto:
        spots = without_rings(only(spots, spots["is_edge"] == 0), scales)
    if apart is not None:  # ties go by the order, which must not be that of the blocks
        spots = thin_out(spots[_order(scales, spots)], np.array(scales.in_space(apart, 0.0)))
    places = dict(zip(scales.searched[::-1], spots["position"].T[::-1], strict=False))
    if scales.others:
        indices = np.unravel_index(spots["image"], [max(n, 1) for n in scales.images])
        places.update(zip(scales.others, indices, strict=True))
    measured = {
        "sigma": np.array(scales.sizes)[spots["scale"]],
        "response": spots["response"],
        "intensity": spots["intensity"],
    }
    columns = list(_columns(scales, places, measured).values())
    columns += [labels.at(places, len(spots))] if labels else []
    rows = np.stack(columns, axis=1, dtype=float)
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
