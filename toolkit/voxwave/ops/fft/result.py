"""The description of a spectrum: its shape, and which metadata still holds."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxwave.core.axes import UNLABELLED
from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.limits import MOST_TABLE_COLUMNS, require_memory
from voxwave.core.metadata import Metadata
from voxwave.core.regions import spliced
from voxwave.core.units import Quantity
from voxwave.data.tabulating import COMPLEX_PARTS
from voxwave.ops.fft.frequencies import (
    frequencies,
    frequency_name,
    multiples,
    named_unit,
    own_rate,
    rate_along,
    restored_rate,
    sample_rate,
)
from voxwave.ops.fft.transform import AxisTransform, Transform


class TableWish(NamedTuple):
    """How a spectrum is shown as a table."""

    #: Of its values.
    name: str
    #: The frequencies are in cycles per this.
    unit: str | None
    #: Whether any axis with a spacing is taken as a series, and not only time.
    is_wanted: bool


def describe_result(
    source: Description,
    transform: Transform,
    gives_pairs: bool,
    notes: dict[str, str],
    wish: TableWish,
) -> Description:
    """``source`` has the result's type already, and no axis of pairs."""
    axes = {one.axis: one for one in transform.axes}
    shape = tuple(
        transform.results(axes[axis]) if axis in axes else length
        for axis, length in enumerate(source.shape)
    )
    # A complex spectrum keeps the spacing of its signal, for the inverse to hand on.
    is_reversible = transform.is_inverse or transform.spectrum == "complex"
    spacing = list(source.spacing)
    for axis, one in axes.items():
        step = spacing[axis] if is_reversible else None
        if step and transform.is_inverse and one.bins != source.shape[axis]:
            # More bins than there were make finer samples, over the same stretch.
            before = 2 * (source.shape[axis] - 1) if one.is_real else source.shape[axis]
            step = Quantity(step.value * max(before, 1) / one.length, step.unit)
        spacing[axis] = step
    metadata = _metadata(source, {source.names[axis] for axis in axes}, is_reversible)
    result = replace(source, shape=shape, spacing=tuple(spacing), metadata=metadata)
    if transform.framing:
        result = _framed(result, source, transform, wish, *transform.framing)
    elif 0 in axes and (_is_series(source) or _is_profile(source, transform, wish)):
        result = _tabled(result, source, transform, axes[0], wish)
    own = source.coordinate(0) if 0 in axes and not transform.is_inverse else None
    if own and not wish.unit and own.unit not in ("", "s") and sample_rate(source) == own_rate(own):
        notes["unit"] = (
            f"the frequencies are in cycles per {own.unit}, as the coordinate is in {own.unit}"
        )
    if 0 in axes and source.metadata.table:
        notes |= source.metadata.table.dropped_text("the rows are transformed")
    return _with_pairs(result) if gives_pairs else result


def _metadata(source: Description, names: set[str], is_reversible: bool) -> Metadata:
    metadata = replace(source.metadata, frames=None)
    if "c" in names:
        metadata = metadata.without_channels()
    if "s" in names or metadata.photometric == 0:
        metadata = metadata.without_colours()
    if not is_reversible:
        placement = None if names & set("yx") else metadata.placement
        origin = tuple(pair for pair in metadata.origin if pair[0] not in names)
        metadata = replace(metadata, placement=placement, origin=origin, encoding=None)
    return metadata


def _is_series(source: Description) -> bool:
    """Whether it is a table or a sound, or has been given a rate like one."""
    step = source.spacing[0]
    has_rate = step is not None and step.measures == "time" and len(source.shape) <= 2
    return source.metadata.table is not None or has_rate


def _is_profile(source: Description, transform: Transform, wish: TableWish) -> bool:
    is_one_line = len(source.shape) <= 2 and not transform.axes[1:] and not transform.is_inverse
    return bool(wish.is_wanted and source.spacing[0] and is_one_line)


def _tabled(
    result: Description,
    source: Description,
    transform: Transform,
    one: AxisTransform,
    wish: TableWish,
) -> Description:
    metadata = result.metadata
    require_memory(32 * result.shape[0], "a spectrum of so many rows")
    if not transform.is_inverse:
        coordinate = Column(
            frequency_name(wish.unit),
            frequencies(one, rate_along(source, 0, wish.unit), transform.shifts),
        )
        if not metadata.channel_names and result.shape[1:] == () and result.dtype.kind != "c":
            metadata = replace(metadata, channel_names=(wish.name,))
        if source.coordinate(0):  # the frequencies alone speak for it now, as after a pipe
            result = replace(result, spacing=(None, *result.spacing[1:]))
    elif metadata.table:
        period = 1 / restored_rate(replace(source, spacing=result.spacing), one.length)
        coordinate = Column("time", multiples(np.arange(one.length), period))
        if (unit := named_unit(source)) and not source.spacing[0]:
            name = "time" if Quantity(1, unit).measures == "time" else "x"
            coordinate = replace(coordinate, name=f"{name} ({unit})", unit=unit)
    else:
        return result
    return replace(result, metadata=replace(metadata, table=Columns(coordinate)))


def _framed(
    result: Description,
    source: Description,
    transform: Transform,
    wish: TableWish,
    frame: int,
    hop: int,
) -> Description:
    """The axis becomes two: frames, and their bins."""
    (one,) = transform.axes
    axis, step = one.axis, source.spacing[one.axis]
    frames = (source.shape[axis] - frame) // hop + 1
    metadata = replace(result.metadata, table=None, encoding=None, placement=None)
    is_table = len(source.shape) == 1 and _is_series(source) and one.bins <= MOST_TABLE_COLUMNS
    if is_table:
        require_memory(32 * frames + 128 * one.bins, "a spectrogram of this size")
        rate = sample_rate(source)
        names = tuple(
            f"{value:.12g}"
            for value in frequencies(one, rate_along(source, 0, wish.unit), transform.shifts)
        )
        middles = np.arange(frames) * hop + frame // 2
        own = source.coordinate(0)
        times = (
            replace(own, values=own.values[middles], place=0)
            if own
            else Column("time", multiples(middles, 1 / rate))
        )
        metadata = replace(metadata, channel_names=names, table=Columns(times))

    return Description(
        spliced(result.shape, axis, (frames, one.bins)),
        result.dtype,
        spliced(result.axes, axis, result.axes[axis] + ("C" if is_table else UNLABELLED)),
        spliced(result.spacing, axis, (step and Quantity(step.value * hop, step.unit), None)),
        metadata,
    )


def _with_pairs(result: Description) -> Description:
    metadata = result.metadata.without_colours()
    is_table = metadata.table is not None and len(result.shape) == 1
    metadata = (
        replace(metadata, channel_names=COMPLEX_PARTS)
        if is_table
        else replace(metadata, table=None)
    )
    label = "C" if is_table else "S" if "S" not in result.axes else UNLABELLED
    return Description(
        (*result.shape, 2), result.dtype, result.axes + label, (*result.spacing, None), metadata
    )
