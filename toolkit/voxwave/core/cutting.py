"""The description of a part of an array, with the metadata that holds for that part."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.metadata import Metadata
from voxwave.core.orientation import Orientation


def cut_description(
    full: Description, spans: Sequence[range], dropped: Collection[int]
) -> Description:
    """Describe a cut. ``spans`` has each axis's indices, and just one for a dropped axis."""
    kept = [axis for axis in range(len(spans)) if axis not in dropped]
    axes = [axis.cut(span) for axis, span in zip(full.dimensions, spans, strict=True)]
    gone = [axes[axis] for axis in dropped]
    return replace(
        full,
        shape=tuple(len(spans[axis]) for axis in kept),
        dimensions=tuple(_within_slice(axes[axis], gone) for axis in kept),
        metadata=_metadata(full, spans, dropped),
    )


def _within_slice(axis: Axis, dropped: Sequence[Axis]) -> Axis:
    """Return an axis of a volume in space, which remembers where the dropped ones were cut."""
    grid = axis.coordinate
    if not (isinstance(grid, Grid) and isinstance(grid.reference, Orientation)):
        return axis
    orientation = grid.reference
    for other in dropped:
        if isinstance(other.coordinate, Grid):
            orientation = orientation.through(other.coordinate)
    return axis.with_coordinate(replace(grid, reference=orientation))


def _metadata(full: Description, cuts: Sequence[range], dropped: Collection[int]) -> Metadata:
    metadata = full.metadata
    spans = dict(zip(full.names, cuts, strict=True))
    if "c" in spans:
        metadata = metadata.of_channels(spans["c"])
        if len(spans["c"]) < full.shape[full.names.index("c")]:
            metadata = replace(metadata, speakers=0)
    if metadata.spectrum:
        metadata = replace(metadata, spectrum=metadata.spectrum.cut(full.shape, cuts, dropped))
    if metadata.table:
        rows = None if 0 in dropped else metadata.table.rows(cuts[0])
        metadata = replace(metadata, table=rows)
    if "s" in spans and spans["s"] != range(full.shape[full.names.index("s")]):
        metadata = replace(metadata, photometric=1, extra_samples=())
        if "c" not in spans:
            metadata = replace(metadata, scalings=metadata.of_channels(spans["s"]).scalings)
    return metadata
