"""The step that draws an image as a figure: 8-bit RGB, with one pixel for each sample."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from voxwave.core.blocks import Block
from voxwave.core.broadcasting import require_same_grid
from voxwave.core.chain import Chain
from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.errors import DTypeError, ParameterError, ShapeError
from voxwave.core.inputs import HostArray, Operand
from voxwave.core.metadata import RGB, Kind, Metadata
from voxwave.core.passes import Passes
from voxwave.core.planes import FIGURE, PlaneAxes, plane_axes, plane_of, stack_error
from voxwave.core.regions import Box, Selection, index_of, selection_of, size_of, whole
from voxwave.core.step import BoundStep, Pairing, Report, Step, Tally
from voxwave.core.units import Quantity, counted, parse_width
from voxwave.ops.convert.colors import color_table, is_rgb, label_colors, own_tables
from voxwave.ops.convert.ranges import ALL_VALUES, Limit, Range, levels, limits_of, parse_ranges
from voxwave.ops.convert.scale_bar import scale_bar

_ALPHAS = ((1,), (2,))
_YELLOW = (255, 255, 0)
_RED = (255, 0, 0)


@dataclass(frozen=True)
class Figure(Step):
    colors: str | None = None
    range: str | None = None
    scale_bar: str | None = None
    outlines: Operand | None = None
    ranges: tuple[Range, ...] = field(init=False, default=())
    bar_length: Quantity | None = field(init=False, default=None)

    def __post_init__(self) -> None:
        self.tables()
        if self.range is not None:
            object.__setattr__(self, "ranges", parse_ranges(self.range))
        if self.scale_bar is not None:
            object.__setattr__(self, "bar_length", parse_width("--scale-bar", self.scale_bar))

    def tables(self) -> list[HostArray]:
        return [] if self.colors is None else list(map(color_table, self.colors.split(",")))

    @property
    def operands(self) -> list[Operand]:
        return [] if self.outlines is None else [self.outlines]

    def pairing(self, operand: int) -> Pairing:
        return Pairing.GRIDS

    def bind(self, source: Description, *others: Description) -> BoundStep:
        return BoundFigure(self, source, *others)


class BoundFigure(BoundStep):
    on_host = True
    gives = Kind.MEASUREMENT

    def __init__(
        self, step: Figure, source: Description, labels: Description | None = None
    ) -> None:
        images = [source] if labels is None else [source, labels]
        if any(one.dtype.kind not in "biuf" and one.dtype.name != "bfloat16" for one in images):
            raise DTypeError(
                "a figure shows real numbers; of complex ones, first take calc --expr 'abs(x)'"
            )
        self._shapes = [one.shape for one in images]
        self._axes = [plane_axes(one) for one in images]
        if error := stack_error(source, self._axes[0]):
            error.has_stacked_labels = bool(labels and stack_error(labels, self._axes[1]))
            raise error
        plane = plane_of(source, self._axes[0])
        if labels is not None:
            _require_fitting_labels(plane, labels, self._axes[1])
        samples = plane.shape[2] if len(plane.shape) > 2 else 1
        has_grey_alpha = samples == 2 and plane.metadata.extra_samples in _ALPHAS
        self._has_alpha = has_grey_alpha or (is_rgb(plane) and samples == 4)
        count = samples - self._has_alpha
        self._tables = step.tables() or own_tables(plane, count)
        self._ranges = step.ranges or (_usual_range(source),)
        if len(self._ranges) == 1:
            self._ranges *= count
        _require_one_each("--colors", "colour", len(self._tables), plane, count)
        _require_one_each("--range", "pair", len(self._ranges), plane, count)
        # A colour picture keeps its hues only if its three parts share their limits.
        self._shares_limits = is_rgb(plane) and len(step.ranges) < 2
        is_plain = step.colors is None and step.range is None and count == 1
        self._shows_labels = is_plain and source.metadata.kind is Kind.LABELS
        self._bar = step.bar_length and scale_bar(plane, step.bar_length)
        has_yellow = any(table[-1, :2].min() > 200 > table[-1, 2] for table in self._tables)
        self._outline = _RED if has_yellow else _YELLOW
        #: For each channel, the values that are drawn darkest and brightest. A pass finds them.
        self._limits: HostArray = np.zeros((count, 2))
        letters = plane.axes[:2] if set(plane.axes[:2]) <= set("TZYX") else "YX"
        sides = (replace(plane.dimensions[n], letter=letter) for n, letter in enumerate(letters))
        self.output = Description(
            (*plane.shape[:2], 3),
            np.dtype(np.uint8),
            (*sides, Axis("S")),
            Metadata(name=FIGURE, photometric=RGB),
        )

    def prepare(self, passes: Passes) -> Chain:
        source, *labels = passes.inputs
        ready = copy(self)
        if not self._shows_labels:
            if any(limit.is_percentile for pair in self._ranges for limit in pair):
                source = passes.reread(source)
            axes = tuple(a for a in range(len(self._shapes[0])) if a != self._axes[0].channel)
            ready._limits = limits = limits_of(passes, source, axes, self._ranges)
            if self._shares_limits:
                limits[:] = limits[:, 0].min(), limits[:, 1].max()
        return Chain(ready, source, *labels)

    def can_cut(self, axis: int) -> bool:
        return axis < 2

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of(self._in_input(self._with_halo(region) if which else region, which))

    def share_of_input(self, share: Box) -> Box:
        return self._in_input(share, 0)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return (160 if self._shows_labels else 48) * size_of(region[:2])

    def cost(self) -> float:
        return 6.0 * len(self._tables)

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        samples = self._as_plane(blocks[0], 0)
        if self._shows_labels:
            pixels = np.rint(label_colors(samples[..., 0]) * 255).astype(np.uint8)
        else:
            pixels = self._blended(samples)
        if len(blocks) > 1:
            rims = _rims(self._as_plane(blocks[1], 1)[..., 0])
            pixels[rims[index_of(region[:2], self._with_halo(region))]] = self._outline
        if self._bar:
            self._bar.draw(pixels, region[:2])
        return pixels

    def report(self, device: int | None) -> Report:
        if self._shows_labels:
            return Report()
        spans = ", ".join(f"{low:.6g},{high:.6g}" for low, high in self._limits)
        return Report(details=(f"the range is {spans}",))

    def _blended(self, samples: HostArray) -> HostArray:
        """Return the sum of the channels' colours. Missing and transparent samples are black."""
        total = np.zeros((*samples.shape[:2], 3), np.uint32)
        for number, table in enumerate(self._tables):
            values = samples[..., number]
            colors = table.take(levels(values, *self._limits[number]), axis=0)
            if values.dtype.kind not in "biu":
                colors[np.isnan(values)] = 0
            total += colors
        np.minimum(total, 255, out=total)
        if self._has_alpha:
            opaque = np.iinfo(samples.dtype).max if samples.dtype.kind in "iu" else 1
            total *= levels(samples[..., -1:], 0, opaque)
            total //= 255
        return total.astype(np.uint8)

    def _as_plane(self, block: HostArray, which: int) -> HostArray:
        axes = self._axes[which]
        sides = block.shape[axes.down], block.shape[axes.across]
        return block.transpose(axes.order).reshape(*sides, -1)

    def _in_input(self, region: Box, which: int) -> Box:
        spans = list(whole(self._shapes[which]))
        spans[self._axes[which].down] = region[0]
        spans[self._axes[which].across] = region[1]
        return tuple(spans)

    def _with_halo(self, region: Box) -> Box:
        pairs = zip(region[:2], self.output.shape, strict=False)
        return tuple(range(max(span.start - 1, 0), min(span.stop + 1, end)) for span, end in pairs)


def _usual_range(source: Description) -> Range:
    if source.dtype == bool or source.metadata.kind is Kind.MASK:
        return Limit(0), Limit(1)
    return (Limit(0), Limit(255)) if source.dtype == np.uint8 else ALL_VALUES


def _require_one_each(option: str, noun: str, given: int, plane: Description, count: int) -> None:
    if given != count:
        names = ", ".join(plane.metadata.channel_names[:count])
        raise ParameterError(
            f"{option} has {counted(given, noun)} for {counted(count, 'channel')}"
            f"{f' ({names})' if names else ''}; give one for each, in their order"
        )


def _require_fitting_labels(plane: Description, labels: Description, axes: PlaneAxes) -> None:
    own = plane_of(labels, axes)
    if error := stack_error(labels, axes):
        raise ShapeError(
            f"the labels for --outlines are a stack; first take their plane with convert --slice, "
            f"or project them with reduce --op max --axes {error.axes}"
        )
    if own.shape != plane.shape[:2]:
        raise ShapeError(
            f"the labels for --outlines have shape {own.shape}, and the image's plane has "
            f"{plane.shape[:2]}; first cut them to that with convert --slice"
        )
    require_same_grid(plane, own, (0, 1), "the label image")


def _rims(labels: HostArray) -> HostArray:
    """Return which samples of objects lie beside another object or the background."""
    labels = np.nan_to_num(labels)
    rims = np.zeros(labels.shape, bool)
    for own, marks in (labels, rims), (labels.T, rims.T):
        differs = own[1:] != own[:-1]
        marks[1:] |= differs
        marks[:-1] |= differs
    rims &= labels != 0
    return rims
