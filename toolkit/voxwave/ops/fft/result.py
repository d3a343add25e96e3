"""The description of a transform's result: its shape, its coordinates, and its record."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from voxwave.core.axes import UNLABELLED
from voxwave.core.columns import FREQUENCY, Column, Columns
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.limits import MOST_TABLE_COLUMNS, require_memory
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.regions import spliced
from voxwave.core.spectra import Frames, Spectrum, Transformed
from voxwave.data.tabulating import COMPLEX_PARTS
from voxwave.ops.fft.frequencies import (
    frequencies,
    frequency_column,
    frequency_unit,
    multiples,
    positions_column,
    rate_along,
    signed_rate,
)
from voxwave.ops.shared.fourier.transform import AxisTransform, Transform


class TableRequest(NamedTuple):
    """How a spectrum is shown as a table."""

    #: Of its values.
    name: str
    #: The frequencies are in cycles per this.
    unit: str | None
    #: Whether any axis with a spacing is taken as a series, and not only time.
    is_wanted: bool


def describe_spectrum(
    source: Description, transform: Transform, norm: str, wish: TableRequest
) -> Description:
    """Describe the spectrum of ``source``, which has no axis of pairs."""
    first = transform.axes[0]
    result = replace(source, metadata=_metadata(source, transform))
    result = result.with_metadata(spectrum=_record(source, transform, norm))
    if transform.framing:
        return _framed(result, source, transform, wish, *transform.framing)
    is_one_line = len(source.shape) <= 2 and len(transform.axes) == 1
    is_profile = wish.is_wanted and is_one_line and source.distance(first.axis)
    for one in transform.axes:
        is_table = one.axis == 0 and bool(_is_series(source) or is_profile)
        axis = _of_frequencies(source, transform, one, wish.unit, is_table, norm)
        result = _with_axis(result, one.axis, one.bins, axis)
        if is_table:
            result = result.with_metadata(table=Columns())
            is_unnamed = len(result.shape) == 1 and not result.metadata.channel_names
            if is_unnamed and not transform.gives_complex:
                result = result.with_metadata(channel_names=(wish.name,))
    return result


def describe_signal(source: Description, transform: Transform) -> Description:
    """Return the result of an inverse. ``source`` has no axis of pairs."""
    made = source.metadata.spectrum
    count = len(source.shape)
    recorded = {count + one.place: one for one in made.axes} if made else {}
    result = replace(source, metadata=_metadata(source, transform))
    for one in transform.axes:
        own = source.dimensions[one.axis]
        if known := recorded.pop(one.axis, None):
            axis = Axis(own.letter) if known.frames else restored(known.signal, own, one.length)
        elif isinstance(own.coordinate, Grid) and source.shape[one.axis] not in (
            one.bins,
            one.length,
        ):
            # More bins than there were make finer samples, over the same stretch.
            before = 2 * (source.shape[one.axis] - 1) if one.is_real else source.shape[one.axis]
            axis = own.resampled(0, max(before, 1) / one.length, one.length)
        else:
            axis = own if isinstance(own.coordinate, Grid) else Axis(own.letter)
        result = _with_axis(result, one.axis, one.length, axis)
        if one.axis == 0 and (made or source.metadata.table):
            result = result.with_metadata(table=Columns() if not made or made.is_of_table else None)
    rest = replace(made, axes=tuple(recorded.values())) if made and recorded else None
    return result.with_metadata(kind=Kind.SPECTRUM if rest else Kind.MEASUREMENT, spectrum=rest)


def restored(signal: Axis, own: Axis, length: int) -> Axis:
    """Return a signal's axis at this length. A spacing that its spectrum was given overrules it."""
    listed = own.coordinate if isinstance(own.coordinate, Column) else None
    given = listed.assumed_step if listed else own.spacing
    if given and given != signal.spacing:
        return Axis(own.letter, Grid.of(given), signal.name)
    signal = replace(signal, letter=own.letter)
    known = signal.coordinate
    if isinstance(known, Column) and len(known.values) != length:
        require_memory(32 * length, "a coordinate of so many rows")
        longer = known.between_rows(np.arange(length))
        return signal.with_coordinate(longer and replace(longer, assumed_step=known.assumed_step))
    return signal


def _with_axis(result: Description, place: int, length: int, axis: Axis) -> Description:
    return replace(
        result,
        shape=spliced(result.shape, place, (length,)),
        dimensions=spliced(result.dimensions, place, (axis,)),
    )


def _metadata(source: Description, transform: Transform) -> Metadata:
    metadata = source.metadata
    names = {source.names[one.axis] for one in transform.axes}
    if "c" in names:
        metadata = metadata.without_channels()
    if "s" in names or metadata.photometric == 0:
        metadata = metadata.without_colours()
    if not transform.is_inverse:
        metadata = replace(metadata, kind=Kind.SPECTRUM)
        if transform.spectrum != "complex":
            metadata = replace(metadata, encoding=None)
    return metadata


def _record(source: Description, transform: Transform, norm: str) -> Spectrum:
    count = len(source.shape)
    framing = transform.framing
    axes = [
        Transformed(
            one.axis - count,
            one.length,
            one.is_real,
            transform.shifts and not one.is_real,
            norm,
            source.dimensions[one.axis],
            framing and Frames(*framing, transform.window or ""),
        )
        for one in transform.axes
    ]
    earlier = source.metadata.spectrum
    if earlier and source.dtype.kind == "c" and earlier.fits(source.shape):
        # Axes that are transformed in turn make one spectrum.
        taken = {one.place - step for one in earlier.axes for step in range(1 + bool(one.frames))}
        if not taken & {one.place for one in axes}:
            is_before = [bool(framing) and one.place < axes[0].place for one in earlier.axes]
            pairs = zip(earlier.axes, is_before, strict=True)
            moved = (one._replace(place=one.place - before) for one, before in pairs)
            return replace(earlier, axes=(*moved, *axes))
    return Spectrum(tuple(axes), is_of_table=source.metadata.table is not None)


def _is_series(source: Description) -> bool:
    """Whether it is a table or a sound, or has been given a rate like one."""
    step = source.spacing[0]
    has_rate = step is not None and step.measures == "time" and len(source.shape) <= 2
    is_of_columns = len(source.shape) == 1 or not source.dimensions[-1].coordinate
    return source.metadata.table is not None or (has_rate and is_of_columns)


def _of_frequencies(
    source: Description,
    transform: Transform,
    one: AxisTransform,
    unit: str | None,
    is_table: bool,
    norm: str = "",
) -> Axis:
    """Frequencies are listed in a table, and in place of a listed coordinate."""
    own = source.dimensions[one.axis]
    if not is_table and not source.coordinate(one.axis):
        return Axis(own.letter)
    require_memory(32 * one.bins, "a spectrum of so many rows")
    rate = signed_rate(source, transform, one.axis, unit)
    values = frequencies(one, rate, transform.shifts)
    column = frequency_column(
        values, rate.unit, bool(unit), norm if transform.gives_complex else ""
    )
    is_alone = len(transform.axes) == 1 and source.metadata.spectrum is None
    name = FREQUENCY if is_alone else f"{FREQUENCY}_{own.name or source.column_names[one.axis]}"
    if is_table:
        return Axis(own.letter, column, own.name and name)
    return Axis(own.letter, replace(column, name=name), name)


def _framed(
    result: Description,
    source: Description,
    transform: Transform,
    wish: TableRequest,
    frame: int,
    hop: int,
) -> Description:
    """The axis becomes two: frames, which lie at their middles, and their bins."""
    (one,) = transform.axes
    count = (source.shape[one.axis] - frame) // hop + 1
    frames = source.dimensions[one.axis].cut(range(frame // 2, frame // 2 + count * hop, hop))
    result = result.with_metadata(table=None, encoding=None)
    is_series = _is_series(source) or (wish.is_wanted and source.distance(0))
    if len(source.shape) == 1 and is_series and one.bins <= MOST_TABLE_COLUMNS:
        require_memory(32 * count + 128 * one.bins, "a spectrogram of this size")
        rate = signed_rate(source, transform, 0, wish.unit)
        unit = "" if rate.unit in ("", "s") else f" ({frequency_unit(rate.unit)})"
        names = tuple(f"{value:.12g}{unit}" for value in frequencies(one, rate, transform.shifts))
        result = result.with_metadata(channel_names=names, table=Columns())
        middles = np.arange(count) * hop + frame // 2
        frames = frames.with_coordinate(_times_of_rows(source, frames, middles))
        bins = Axis("C")
    else:
        bins = _of_frequencies(source, transform, one, wish.unit, is_table=False)
        bins = replace(bins, letter=UNLABELLED)
    return replace(
        result,
        shape=spliced(result.shape, one.axis, (count, one.bins)),
        dimensions=spliced(result.dimensions, one.axis, (frames, bins)),
    )


def _times_of_rows(source: Description, frames: Axis, middles: np.ndarray) -> Column:
    if isinstance(frames.coordinate, Column):
        return replace(frames.coordinate, place=0)
    rate = rate_along(source, 0, None)
    return positions_column(multiples(middles, 1 / rate.samples), rate.unit)


def with_pairs(result: Description) -> Description:
    metadata = result.metadata.without_colours()
    is_table = metadata.table is not None and len(result.shape) == 1
    metadata = (
        replace(metadata, channel_names=COMPLEX_PARTS)
        if is_table
        else replace(metadata, table=None)
    )
    metadata = replace(metadata, spectrum=metadata.spectrum and metadata.spectrum.with_pairs(True))
    vacant = UNLABELLED if "S" in result.axes else "S"
    letter = "C" if is_table else vacant
    return Description(
        (*result.shape, 2), result.dtype, (*result.dimensions, Axis(letter)), metadata
    )


def without_pairs(source: Description) -> Description:
    """Return the description of the complex values that a last axis of 2 stands for."""
    if source.shape[-1:] != (2,):
        raise ShapeError(
            f"--interleaved needs a last axis of 2, real and imaginary, but the shape is "
            f"{source.shape}; for a real signal add --real"
        )
    metadata = source.metadata.without_colours()
    made = source.metadata.spectrum
    if source.axes[-1] == "C":
        metadata = metadata.without_channels()
    metadata = replace(
        metadata, spectrum=made.with_pairs(False) if made and made.has_pairs else None
    )
    dtype = np.dtype(np.complex64)
    return Description(source.shape[:-1], dtype, source.dimensions[:-1], metadata)
