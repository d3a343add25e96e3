"""The fft jobs that take more than one step: rings, inverting frames, and tables along a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from voxwave.core.axes import PerAxis, find_axes
from voxwave.core.blocks import Block, array_module
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.regions import Box, Selection, selection_of
from voxwave.core.step import BoundStep, Step, Tally
from voxwave.core.units import Quantity, parse_number
from voxwave.ops.fft.frequencies import rate_along
from voxwave.ops.fft.overlap import OverlapAdd
from voxwave.ops.fft.rings import Rings

if TYPE_CHECKING:
    from voxwave.ops.fft.step import Fft


def steps_of(step: "Fft", source: Description) -> Sequence[Step]:
    """Return the steps that do its work in turn, or none if it is one transform."""
    if step.radial:
        return _radial(step, source)
    if step.inverse and (step.frame or (step.axes is None and _is_spectrogram(source))):
        return _inverse_of_frames(step, source)
    if step.is_table and len(source.shape) == 2 and not (step.inverse or step.interleaved):
        is_one_row = step.chosen(source) == [1] and (step.average or not step.frame)
        if is_one_row and source.spacing[1] and not source.metadata.table:
            lengths = step.n and PerAxis("n", tuple(step.n.assign(source.axes, (1,)).values()))
            radix = PerAxis("radix", (step.radix.assign(source.axes, (1,)).get(1),))
            return _Transpose(), replace(step, axes=(0,), n=lengths, radix=radix)
    return ()


def _radial(step: "Fft", source: Description) -> Sequence[Step]:
    axes = sorted(step.chosen(source))
    source = step.with_rate(source, axes)
    known = [one for axis in axes if (one := source.distance(axis))]
    if known and (len(known) < len(axes) or len({one.measures for one in known}) > 1):
        raise ShapeError(
            "--radial needs a spacing of one kind on all its axes, or on none; give --spacing or "
            "--axes"
        )
    unit = step.frequency_unit or (known[-1].unit if known else None)
    rates = tuple((axis, rate_along(source, axis, unit)) for axis in axes)
    spectrum = "power" if step.spectrum == "complex" else step.spectrum
    plain = replace(
        step,
        radial=False,
        real=False,
        shift=False,
        is_table=False,
        frequency_unit=unit,
        spectrum="power" if spectrum == "db" else spectrum,
    )
    return plain, Rings(rates, step.frequency_unit, spectrum, unit or "")


def _is_spectrogram(source: Description) -> bool:
    """A table of one has times, and a column for each frequency."""
    names, coordinate = source.metadata.channel_names, source.coordinate(0)
    has_bins = (
        coordinate
        and "frequency" not in coordinate.name.lower()
        and names[2:]
        and all(parse_number(name) is not None for name in names)
    )
    return source.dtype.kind == "c" and bool(source.metadata.frames or has_bins)


def _inverse_of_frames(step: "Fft", source: Description) -> Sequence[Step]:
    """What is given overrules what the file has recorded."""
    made = source.metadata.frames
    if not step.frame and not made:
        raise ParameterError(
            "the table is a spectrogram; give the --frame, --hop and --window that made it, or "
            "write it with --format tiff, which records them"
        )
    if source.dtype.kind != "c" and not step.interleaved:
        raise ShapeError(
            "the spectrogram has no phase, so it cannot be inverted; make it with --spectrum "
            "complex"
        )
    shape = source.shape[: len(source.shape) - (source.dtype.kind != "c")]
    axes = (
        find_axes(step.axes, source.axes[: len(shape)])[:1]
        if step.axes
        else [made.axis]
        if made
        else range(len(shape))
    )

    def in_samples(span: Quantity, axis: int) -> int:
        if span.unit and not (made or step.period):
            raise ParameterError(
                f"the file has no record of its sample rate, so give {span} in samples, or give "
                f"--rate"
            )
        apart = (
            step.period.to(span.unit)
            if span.unit and step.period
            else source.step_in(span, axis) / (made.hop if made and span.unit else 1)
        )
        return max(round(span.value / apart), 1)

    found = []
    for axis in (axis for axis in axes if axis + 1 < len(shape)):
        frame = in_samples(step.frame, axis) if step.frame else made.frame if made else 0
        length = step.n.values[0] if step.n else made.length if made else frame
        if frame <= length and shape[axis + 1] in (
            [length // 2 + 1] if step.real else [length // 2 + 1, length]
        ):
            found.append((axis, frame, length))
    if len(found) != 1:
        problem = "could hold the frames on several axes" if found else "does not fit such frames"
        raise ShapeError(
            f"the shape {shape} "
            f"{problem}; give --frame and -n as for the forward transform, and the frames' axis "
            f"with --axes"
        )
    ((axis, frame, length),) = found
    hop = in_samples(step.hop, axis) if step.hop else made.hop if made else frame - frame // 2
    plain = replace(
        step,
        axes=(axis + 1,),
        n=PerAxis("n", (length,)),
        real=step.real or shape[axis + 1] < length,
        shift=step.shift or bool(made and made.is_shifted),
        norm=made.norm if made and step.norm == "backward" else step.norm,
        **dict.fromkeys(("frame", "hop", "window", "period")),  # type: ignore[arg-type]
    )
    if plain.spectrum != "complex" or (plain.interleaved and not plain.real):
        raise ParameterError(
            "the inverse of frames takes no --spectrum, and --interleaved only with --real"
        )
    return plain, OverlapAdd(
        axis, frame, hop, step.window or (made.window if made else None) or None, step.period
    )


@dataclass(frozen=True)
class _Transpose(Step):
    """A table's frequencies run down its rows."""

    def bind(self, source: Description, *others: Description) -> BoundStep:
        return _BoundTranspose(source)


class _BoundTranspose(BoundStep):
    picture = None

    def __init__(self, source: Description) -> None:
        metadata = replace(source.metadata, placement=None)
        self.output = Description(
            source.shape[::-1],
            source.dtype,
            source.names[::-1].upper(),
            source.spacing[::-1],
            metadata,
        )

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(region[::-1])

    def share_of_input(self, share: Box) -> Box:
        return share[::-1]

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return 0

    def cost(self) -> float:
        return 2.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        return array_module(blocks[0]).ascontiguousarray(blocks[0].T)
