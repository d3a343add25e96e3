"""The description of a statistic's result: the metadata that still holds for it."""

from dataclasses import replace

from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.regions import whole
from voxwave.ops.shared.statistics.names import Statistic
from voxwave.ops.shared.statistics.reduced_axes import ReducedAxes


def without_axes(along: ReducedAxes, statistic: Statistic, dtype: DType) -> Description:
    source = along.source
    spans = [
        range(1) if axis in along.axes else span for axis, span in enumerate(whole(source.shape))
    ]
    result = cut_description(source, spans, along.axes)
    names = {source.names[axis] for axis in along.axes}
    return of_statistic(result, names, statistic, dtype)


def of_statistic(
    result: Description, mixed: set[str], statistic: Statistic, dtype: DType
) -> Description:
    """Return the description without what the statistic ends, along the axes that it mixed."""
    metadata = result.metadata
    if "c" in mixed:
        metadata = metadata.without_channels()
        if metadata.table and len(result.shape) <= 1:
            metadata = replace(metadata, channel_names=(statistic.name,))
    if "s" in mixed or not statistic.keeps_units:
        metadata = replace(
            metadata.without_colours(),
            encoding=metadata.encoding if statistic.keeps_units else None,
        )
    return replace(
        result,
        dtype=dtype,
        metadata=replace(metadata, nodata=metadata.nodata if dtype.kind in "fc" else None),
    )
