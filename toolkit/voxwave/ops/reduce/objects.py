"""``--by``: a row for each object of a label image, in each time point and channel."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.axes import AxisKey
from voxwave.core.blocks import Block, array_module
from voxwave.core.broadcasting import Side, broadcast
from voxwave.core.choices import SHAPE_MEASURES
from voxwave.core.description import Description
from voxwave.core.dtypes import gpu_can_hold
from voxwave.core.errors import DTypeError, ShapeError
from voxwave.core.inputs import Operand
from voxwave.core.measurements import Places, Position, SizeUnit
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, Selection, Shape, selection_of, shape_of, size_of
from voxwave.core.step import NOT_FINITE, Counts, Findings, Reduction, Step, Tally
from voxwave.ops.reduce import tallies
from voxwave.ops.reduce.groups import (
    Groups,
    combined,
    of_samples,
    require_whole,
    statistic_by_group,
)
from voxwave.ops.reduce.shapes import POWERS, Shapes
from voxwave.ops.shared.statistics.names import GEOMETRY, Statistic

# If every sample is a segment of its own, as in noise.
_SHAPE_BYTES_PER_SAMPLE = 300


class Pieces(NamedTuple):
    """What blocks have found of the objects, with an entry for each block and image."""

    sums: list[Groups]
    shapes: list[Groups]


@dataclass(frozen=True)
class ByLabel(Step):
    #: The labels; or, if the step's own input is those, the values.
    other: Operand
    statistics: tuple[Statistic, ...]
    axes: tuple[AxisKey, ...] | None
    #: None leaves it to the input.
    nan: str | None
    reads_labels: bool = False

    def bind(self, source: Description, *others: Description) -> "Objects":
        (other,) = others
        if self.reads_labels:  # a misfit is told from this side, which --spacing applies to
            broadcast([("the label image", source), ("the image of --of", other)])
        return Objects(self, other, source) if self.reads_labels else Objects(self, source, other)


class Objects(Reduction[Pieces]):
    picture = "objects"

    def __init__(self, step: ByLabel, source: Description, labels: Description) -> None:
        if source.dtype.kind not in "biuf" or labels.dtype.kind not in "biuf":
            raise DTypeError("--by takes real values, and labels that are whole numbers")
        joined = broadcast([("the input", source), ("the label image", labels)])
        if joined.result.size != source.size:
            raise ShapeError(
                f"the labels, of shape {labels.shape} and axes {labels.axes}, are larger than the "
                f"input, of shape {source.shape} and axes {source.axes}"
            )
        self.on_host = not (gpu_can_hold(source.dtype) and gpu_can_hold(labels.dtype))
        self._frame = joined.result
        self._known_warnings = joined.warnings
        self._statistics = step.statistics
        self._sides = list(map(Side, (source.shape, labels.shape), joined.places))
        self.reads_labels = step.reads_labels
        #: Which of its inputs holds the values, and which the labels.
        self._order = (1, 0) if step.reads_labels else (0, 1)
        summed = [one for one in step.statistics if one.name not in SHAPE_MEASURES]
        self._axes = [joined.places[0][axis] for axis in source.object_axes(step.axes, labels)]
        self._is_tallied = tallies.can_tally(source.dtype, labels.dtype, len(self._axes), summed)
        self._others = [axis for axis in joined.places[0] if axis not in self._axes]
        self._ignores = step.nan == "ignore" if step.nan else source.metadata.nodata is not None
        self._wanted = {
            "values" if one.quantile is not None else one.name for one in step.statistics
        }
        self._steps = {axis: apart for axis in self._axes if (apart := self._frame.spacing[axis])}
        self._places = Places(self._frame)
        self._shape_axes = self._without_flat_axes()
        self._shapes = self._shapes_wanted()
        # Shapes come with sizes and places, which spares a look at every sample.
        self._sums_samples = not (
            self._shapes and self._wanted <= {*GEOMETRY} and self._shape_axes == self._axes
        )
        names = tuple(self._columns(None))
        size_unit = self._size_unit()
        powers = POWERS | {"size": size_unit.power}
        centroids = [*self._centroids().values(), *self._world().values()]
        measurements = self._places.measurements(
            self._others,
            centroids if "centroid" in self._wanted else (),
            size_unit.unit,
            [(name, power) for name, power in powers.items() if name in self._wanted],
        )
        self.output = Description.labelled(
            (0, len(names)),
            np.dtype(float),
            "TC",
            (None, None),
            Metadata(channel_names=names, table=measurements),
        )

    @property
    def domain(self) -> Shape:
        return self._frame.shape

    def needs(self, region: Box, which: int = 0) -> Selection:
        side = self._order[which]
        return selection_of(self._sides[side].part(self._with_halo(region) if side else region))

    def share_of_input(self, share: Box) -> Box:
        return self._sides[self._order[0]].share(share)

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        if self._shapes:
            return _SHAPE_BYTES_PER_SAMPLE * size_of(self._with_halo(region))
        if self._is_tallied:
            return tallies.scratch_bytes(size_of(region), gpu)
        return (88 + 8 * len(self._axes)) * size_of(region)

    def cost(self) -> float:
        return 4.0 if self._is_tallied and not self._shapes else 15.0

    def apply(
        self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None
    ) -> Pieces:
        outer = [axis for axis in range(len(region)) if axis not in self._axes]
        xp = array_module(blocks[0])
        read = self._with_halo(region)
        views = (self._sides[n].view(blocks[at], len(region)) for n, at in enumerate(self._order))
        values, labels = (
            xp.broadcast_to(view, shape_of(box)).transpose(*outer, *self._axes)
            for view, box in zip(views, (region, read), strict=True)
        )
        spans = [region[axis] for axis in self._axes]
        inner = [
            slice(region[a].start - read[a].start, region[a].stop - read[a].start)
            for a in self._axes
        ]
        shape_spans = [[box[axis] for axis in self._shape_axes] for box in (read, region)]
        found = Pieces([], [])
        for place in np.ndindex(values.shape[: len(outer)]):
            starts = {axis: region[axis][at] for axis, at in zip(outer, place, strict=True)}
            image = np.ravel_multi_index(
                [starts[a] for a in self._others], [self.domain[a] for a in self._others]
            )
            sums: Sequence[Groups | None] = []
            shapes: Sequence[Groups | None] = []
            if self._sums_samples:
                sums = self._groups(labels[(*place, *inner, ...)], values[(*place, ...)], spans)
            if self._shapes and values.size:
                shapes = [self._shapes.of_block(labels[(*place, ...)], *shape_spans)]
            for pieces, parts in zip(found, (sums, shapes), strict=True):
                pieces += [
                    groups | {"image": np.full(len(groups["label"]), image)}
                    for groups in parts
                    if groups and len(groups["label"])
                ]
        return found

    def _groups(self, labels: Block, values: Block, spans: list[range]) -> list[Groups]:
        """Return the sums of one image's part of a block."""
        found = tallies.tallied(labels, values, spans, self._wanted) if self._is_tallied else None
        if found is not None:
            return found
        own = labels.ravel()
        is_inside = (own != 0) & (own == own) if own.dtype.kind == "f" else own != 0
        if not len(inside := array_module(own).flatnonzero(is_inside)):
            return []
        names = own[inside]
        require_whole(names)
        shape = [self.domain[axis] for axis in self._axes]
        samples = values.ravel()[inside]
        return [of_samples(names, samples, inside, spans, shape, self._wanted, self._ignores)]

    def merge(self, first: Pieces, second: Pieces) -> Pieces:
        first.sums.extend(second.sums)
        first.shapes.extend(second.shapes)
        return first

    def held_bytes(self, partial: Pieces) -> int:
        # They are joined, sorted and summed, and then become rows and the text of a table.
        sums = sum(column.nbytes for kind in partial for one in kind for column in one.values())
        rows = sum(len(one["label"]) for one in partial.sums or partial.shapes)
        return 4 * sums + 24 * self.output.shape[1] * rows

    def finish(self, total: Pieces | None, part: Box, findings: Findings) -> Any:
        if total is None or not any(total):
            return np.empty(self.output.shape)
        groups = self._shapes.measured(total.shapes) if self._shapes else {}
        if self._sums_samples:
            groups |= combined(total.sums)
            findings.counts[NOT_FINITE] += (
                0 if self._ignores else int(np.count_nonzero(~np.isfinite(groups["sum"])))
            )
        return np.stack(list(self._columns(groups).values()), axis=1, dtype=float)

    def warnings(self, counts: Counts) -> dict[str, str]:
        if not counts[NOT_FINITE]:
            return self._known_warnings
        return self._known_warnings | {
            NOT_FINITE: f"{counts[NOT_FINITE]} objects held NaN or Inf; --nan ignore leaves those "
            f"samples out"
        }

    def _without_flat_axes(self) -> list[int]:
        """A stack of one plane has the shapes of an image."""
        axes = list(self._axes)
        for axis in self._axes:
            if self.domain[axis] == 1 and len(axes) > 2:
                axes.remove(axis)
        return axes

    def _shapes_wanted(self) -> Shapes | None:
        if not (names := [one.name for one in self._statistics if one.name in SHAPE_MEASURES]):
            return None
        unit = self._size_unit().unit
        steps = [self._steps.get(axis) for axis in self._shape_axes]
        shapes = Shapes(names, [step.to(unit) if step and unit else 1.0 for step in steps])
        # Solidity is the same for any spacing.
        if any(steps) and not (unit and all(steps)) and names != ["solidity"]:
            known = ", ".join(
                f"{self._frame.names[axis]}={self._steps.get(axis) or 'unknown'}"
                for axis in self._axes
            )
            raise ShapeError(
                f"shapes need a spacing of one kind on all axes or on none, not {known}; "
                "give it with --spacing, or choose the axes with --axes"
            )
        return shapes

    def _with_halo(self, region: Box) -> Box:
        halo = self._shapes.halo if self._shapes else 0
        return tuple(
            range(max(span.start - halo, 0), min(span.stop + halo, self.domain[axis]))
            if axis in self._shape_axes
            else span
            for axis, span in enumerate(region)
        )

    def _centroids(self) -> dict[int, Position]:
        return {a: one for a in self._axes if (one := self._places.position(a, "centroid_"))}

    def _world(self) -> dict[int, Position]:
        return self._places.in_the_world(self._axes, "centroid_")

    def _size_unit(self) -> SizeUnit:
        """Sizes are in samples, unless all axes have a spacing of one kind."""
        steps = self._steps
        long = [axis for axis in self._axes if self.domain[axis] > 1 or axis in steps]
        if set(long) != set(steps) or len({step.measures for step in steps.values()}) != 1:
            return SizeUnit()
        return SizeUnit(steps[long[-1]].unit, len(long))

    def _columns(self, groups: Groups | None) -> dict[str, Any]:
        """Without groups, only their names count."""
        names = self._frame.column_names
        steps = self._steps
        found: Any = groups or defaultdict(lambda: np.zeros(0, np.int64))
        places = (
            np.unravel_index(found["image"], [max(self.domain[a], 1) for a in self._others])
            if self._others
            else ()
        )
        columns = self._places.columns(dict(zip(self._others, places, strict=True)))
        columns["label"] = found["label"]
        for statistic in self._statistics:
            if statistic.name not in GEOMETRY:
                columns[statistic.name] = groups and statistic_by_group(groups, statistic)
            elif statistic.name in SHAPE_MEASURES:
                columns[statistic.name] = found[statistic.name]
            elif statistic.name == "size":
                unit = self._size_unit().unit
                columns["size"] = found["size"] * (
                    math.prod(step.to(unit) for step in steps.values()) if unit else 1
                )
            elif statistic.name == "centroid":
                middles = {
                    axis: found[f"place{n}"] / found["size"] for n, axis in enumerate(self._axes)
                }
                columns |= {f"centroid_{names[axis]}": middle for axis, middle in middles.items()}
                columns |= {
                    position.name: self._places.from_first(axis, middles[axis])
                    for axis, position in self._centroids().items()
                }
                columns |= {
                    position.name: self._places.at(axis, middles[axis])
                    for axis, position in self._world().items()
                }
            else:
                columns |= {
                    f"bbox_{names[a]}_start": found[f"first{n}"] for n, a in enumerate(self._axes)
                }
                columns |= {
                    f"bbox_{names[a]}_stop": found[f"last{n}"] + 1 for n, a in enumerate(self._axes)
                }
        return columns
