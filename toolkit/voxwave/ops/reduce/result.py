"""What a reduction's result is: an array with the metadata that still holds, or a table."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.columns import Column, Columns
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.cutting import cut_description
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.limits import require_memory
from voxwave.core.measurements import Places
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Shape, spliced
from voxwave.ops.shared.statistics.describing import of_statistic
from voxwave.ops.shared.statistics.names import Statistic


def in_bins(source: Description, sizes: Shape, statistic: Statistic, dtype: DType) -> Description:
    """Describe bins, each of which lies at its middle. Sounds give starts, as tables do."""
    result = cut_description(
        source, [range(0, length, n) for length, n in zip(source.shape, sizes, strict=True)], ()
    )
    starts = result.dimensions
    result = replace(result, dimensions=tuple(map(_binned_axis, source.dimensions, sizes)))
    if source.axes in ("T", "TC") and isinstance(starts[0].coordinate, Grid):
        result = result.with_coordinate(0, starts[0].coordinate)
    if result.metadata.table and sizes[0] > 1:
        result = result.with_metadata(table=Columns())
    binned = {name for name, n in zip(source.names, sizes, strict=True) if n > 1}
    return of_statistic(result, binned, statistic, dtype)


def _binned_axis(axis: Axis, size: int) -> Axis:
    own = axis.coordinate
    if own is None or size == 1:
        return axis
    if isinstance(own, Grid):
        return axis.with_coordinate(own.resampled((size - 1) / 2, size))
    if own.values.dtype.kind not in "iufmM":
        return axis.with_coordinate(None)
    starts = np.arange(0, len(own.values), size)
    counts = np.diff(starts, append=len(own.values))
    values = own.values
    if not own.holds_times:
        values = values.astype(np.float64)
    elif np.datetime_data(values.dtype)[0] != "ns":
        values = values.astype(f"{values.dtype.kind}8[us]")
    offsets = values - np.repeat(values[starts], counts)
    middles = values[starts] + np.add.reduceat(offsets, starts) / counts
    return axis.with_coordinate(replace(own.rows(range(0, len(values), size)), values=middles))


def in_groups(
    source: Description, axis: int, starts: Column, statistic: Statistic, dtype: DType
) -> Description:
    result = replace(source, shape=spliced(source.shape, axis, (len(starts.values),)))
    result = result.with_coordinate(axis, replace(starts, assumed_step=None))
    if result.metadata.table:
        result = result.with_metadata(table=Columns())
    return of_statistic(result, set(), statistic, dtype)


def table_of_places(
    like: Description, is_table: bool, names: Sequence[str], each: int = 1
) -> tuple[Description, list[Any]]:
    """Return a table with so many rows a place, and its first columns: the place on each axis.

    The rows and the series of a table go by their coordinate and their names instead.
    """
    rows = like.size * each
    metadata = like.metadata
    require_memory(16 * rows * (len(like.shape) + len(names)), f"a table of {rows} rows")
    indices = np.indices((*like.shape, each)).reshape(len(like.shape) + 1, rows)
    along = Places(like)
    coordinate = None
    text = []
    indexed = {}
    for axis, name in enumerate(like.column_names):
        if is_table and (own := like.coordinate(axis)):
            coordinate = replace(own, values=own.values[indices[axis]], place=axis)
        elif is_table and name == "c" and metadata.channel_names:
            text.append(Column(name, np.array(metadata.channel_names)[indices[axis]], axis))
        else:
            indexed[axis] = indices[axis]
    numbers = along.columns(indexed)
    titles = (*numbers, *names)
    implied = tuple(("c", name) for name in metadata.channel_names[:1] if is_table)
    columns = replace(along.measurements(indexed), text=tuple(text), implied=implied)
    described = Metadata(channel_names=titles, table=columns)
    table = Description.labelled((rows, len(titles)), np.dtype(float), "TC", metadata=described)
    return table.with_coordinate(0, coordinate), list(numbers.values())


def table_of_series(like: Description, statistics: Sequence[Statistic]) -> Description:
    """Describe a table of binned series, with a column for each series and statistic."""
    count = like.shape[1] if len(like.shape) > 1 else 1
    names = like.metadata.channel_names
    if len(statistics) > 1:
        own = names or ([f"series{number}" for number in range(count)] if count > 1 else [""])
        names = tuple(f"{name}_{one.name}".lstrip("_") for name in own for one in statistics)
    metadata = Metadata(channel_names=names, table=like.metadata.table or Columns())
    shape = (like.shape[0], count * len(statistics))
    return Description(shape, np.dtype(float), (like.dimensions[0], Axis("C")), metadata)
