"""The fft jobs that take more than one step: rings, inverting frames, and tables along a row."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from voxwave.core.axes import PerAxis, find_axes
from voxwave.core.blocks import Block, array_module
from voxwave.core.columns import FREQUENCY
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, ShapeError
from voxwave.core.regions import Box, Selection, selection_of
from voxwave.core.spectra import Frames, Spectrum
from voxwave.core.step import BoundStep, Step, Tally
from voxwave.core.units import Quantity, parse_number
from voxwave.ops.fft.frequencies import rate_along
from voxwave.ops.fft.inverting import require_invertible
from voxwave.ops.fft.options import FftOptions
from voxwave.ops.fft.overlap import OverlapAdd
from voxwave.ops.fft.rings import Rings


def steps_of(step: FftOptions, source: Description) -> Sequence[Step]:
    """Return the steps that do its work in turn, or none if it is one transform."""
    if step.radial:
        return _radial(step, source)
    if step.inverse and (step.frame or (step.axes is None and _is_spectrogram(source))):
        return _inverse_of_frames(step, source)
    if step.is_table and len(source.shape) == 2 and not (step.inverse or step.interleaved):
        is_one_row = step.chosen(source) == [1] and (step.average or not step.frame)
        if is_one_row and source.distance(1) and not source.metadata.table:
            lengths = step.n and PerAxis("n", tuple(step.n.assign(source.axes, (1,)).values()))
            radix = PerAxis("radix", (step.radix.assign(source.axes, (1,)).get(1),))
            return _Transpose(), replace(step, axes=(0,), n=lengths, radix=radix)
    return ()


def _radial(step: FftOptions, source: Description) -> Sequence[Step]:
    axes = sorted(step.chosen(source))
    source = step.with_rate(source, axes)
    known = [one for axis in axes if (one := source.distance(axis))]
    if known and (len(known) < len(axes) or len({one.measures for one in known}) > 1):
        raise ShapeError(
            "--radial needs a spacing of one kind on all its axes, or on none; give --spacing or "
            "--axes"
        )
    unit = step.frequency_unit or (known[-1].unit if known else None)
    rates = tuple((axis, rate_along(source, axis, unit).samples) for axis in axes)
    spectrum = "power" if step.spectrum == "complex" else step.spectrum
    plain = replace(
        step,
        radial=False,
        real=False,
        shift=False,
        is_table=False,
        frequency_unit=unit or None,
        spectrum="power" if spectrum == "db" else spectrum,
    )
    return plain, Rings(rates, step.frequency_unit, spectrum, unit or "")


def _is_spectrogram(source: Description) -> bool:
    """A table of one has times, and a column for each frequency."""
    if made := source.metadata.spectrum:
        return any(one.frames for one in made.axes)
    names = source.metadata.channel_names
    coordinate = source.coordinate(0)
    return bool(
        coordinate
        and FREQUENCY not in coordinate.name.lower()
        and len(names) > 2
        and all(parse_number(name.partition(" (1/")[0]) is not None for name in names)
    )


def _inverse_of_frames(step: FftOptions, source: Description) -> Sequence[Step]:
    require_invertible(step, source)
    if step.spectrum != "complex":
        raise ParameterError("the inverse of frames takes no --spectrum")
    made = source.metadata.spectrum
    return _of_recorded_frames(step, source, made) if made else _of_given_frames(step, source)


def _of_recorded_frames(step: FftOptions, source: Description, made: Spectrum) -> Sequence[Step]:
    framed = [one for one in made.axes if one.frames]
    if len(framed) != 1:
        raise ParameterError("the spectrum has no one axis of frames; leave --frame out")
    (one,) = framed
    assert one.frames
    axis = len(source.shape) + one.place - 1
    apart = source.distance(axis)
    period = step.period or (apart and Quantity(apart.value / one.frames.hop, apart.unit))
    for option, given, own in (
        ("--frame", step.frame and _in_samples(step.frame, period), one.frames.frame),
        ("--hop", step.hop and _in_samples(step.hop, period), one.frames.hop),
        ("--window", step.window, one.frames.window),
    ):
        if given and given != own:
            state = f"{option} {own}" if own else f"no {option}"
            raise ParameterError(f"the spectrogram was made with {state}; leave {option} out")
    if (step.interleaved or made.has_pairs) and not (step.real or one.is_halved):
        raise ParameterError("the inverse of frames takes --interleaved only with --real")
    axes = tuple(len(source.shape) + each.place for each in made.axes)
    plain = replace(step, axes=axes, frame=None, hop=None, window=None, rate=None)
    if one.length < one.frames.frame:
        raise ShapeError("-n has cropped the frames, so they cannot be inverted")
    return plain, OverlapAdd(axis, one.frames, step.period, one.signal, made.is_of_table)


def _of_given_frames(step: FftOptions, source: Description) -> Sequence[Step]:
    if source.dtype.kind != "c" and not step.interleaved:
        raise ShapeError(
            "the spectrogram has no phase, so it cannot be inverted; make it with --spectrum "
            "complex"
        )
    if not step.frame:
        raise ParameterError(
            "the table is a spectrogram; give the --frame, --hop and --window that made it, or "
            "write it with --format tiff, which records them"
        )
    shape = source.shape[: len(source.shape) - (source.dtype.kind != "c")]
    axes = find_axes(step.axes, source.axes[: len(shape)])[:1] if step.axes else range(len(shape))
    frame = _in_samples(step.frame, step.period)
    length = step.n.values[0] if step.n else frame
    bins = [length // 2 + 1] if step.real else [length // 2 + 1, length]
    found = [a for a in axes if frame <= length and a + 1 < len(shape) and shape[a + 1] in bins]
    if len(found) != 1:
        problem = "could hold the frames on several axes" if found else "does not fit such frames"
        raise ShapeError(
            f"the shape {shape} {problem}; give --frame and -n as for the forward transform, and "
            "the frames' axis with --axes"
        )
    (axis,) = found
    hop = _in_samples(step.hop, step.period) if step.hop else frame - frame // 2
    plain = replace(
        step,
        axes=(axis + 1,),
        n=PerAxis("n", (length,)),
        real=step.real or shape[axis + 1] < length,
        frame=None,
        hop=None,
        window=None,
        rate=None,
    )
    if plain.interleaved and not plain.real:
        raise ParameterError("the inverse of frames takes --interleaved only with --real")
    frames = Frames(frame, hop, step.window or "")
    is_table = source.metadata.table is not None
    return plain, OverlapAdd(axis, frames, step.period, Axis(), is_table)


def _in_samples(span: Quantity, period: Quantity | None) -> int:
    if not span.unit:
        return round(span.value)
    if period is None:
        raise ParameterError(
            f"the file has no record of its sample rate, so give {span} in samples, or give --rate"
        )
    return max(round(span.value / period.to(span.unit)), 1)


@dataclass(frozen=True)
class _Transpose(Step):
    """A table's frequencies run down its rows."""

    def bind(self, source: Description, *others: Description) -> BoundStep:
        return _BoundTranspose(source)


class _BoundTranspose(BoundStep):
    picture = None
    keeps_units = True

    def __init__(self, source: Description) -> None:
        self.output = source.with_letters(source.names.upper()).transposed((1, 0))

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
