"""``--join``: several tables on one grid, side by side."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from voxwave.core.blocks import Block, array_module
from voxwave.core.calendar_lengths import days_apart
from voxwave.core.chain import Node
from voxwave.core.columns import Column, Columns
from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError, errors_about
from voxwave.core.metadata import Metadata
from voxwave.core.passes import Composite, InTurn, Passes
from voxwave.core.regions import Box, Selection, selection_of, size_of, whole
from voxwave.core.step import BoundStep, Counts, Step, Tally
from voxwave.core.units import Quantity
from voxwave.ops.interp.exact import exact_floats
from voxwave.ops.interp.one_axis import OneAxis
from voxwave.ops.interp.sinc import BoundSinc

# Straight lines between so many samples a step keep sinc's pass band flat to 0.1%.
_FINER = 32


@dataclass(frozen=True)
class Join(Step):
    #: It says how the grid is laid over the span of all tables, and how each is resampled.
    each: OneAxis
    #: What messages call each table, and what tells series of one name apart.
    names: tuple[str, ...]

    def bind(self, source: Description, *others: Description) -> BoundStep:
        sources = source, *others
        tables = _across_midnight(list(map(_as_table, sources, self.names)), self.names)
        grid = self._grid(tables)
        # Tables seldom start and end together, so what lies outside one is no cause for a warning.
        rule = self.each.rule
        rule = replace(rule, beyond="fill", fill=np.nan) if rule.beyond == "nan" else rule
        onto = replace(self.each, at=grid, onto=grid, step=None, num=None, rule=rule)
        parts = []
        for own, table, name in zip(sources, tables, self.names, strict=True):
            with errors_about(name):
                steps = self._by_sinc(table, own.metadata.encoding is not None, grid, onto)
                parts.append(InTurn(steps, table) if steps else onto.bind(table))
        series = _series_names(sources, self.names)
        output = Description(
            (len(grid.values), len(series)),
            np.result_type(*(part.output.dtype for part in parts)),
            (replace(tables[0].dimensions[0], coordinate=grid), Axis("C")),
            Metadata(channel_names=series, table=Columns()),
        )
        text = [
            one for table in sources if table.metadata.table for one in table.metadata.table.text
        ]
        warnings = Columns(text=tuple(text)).dropped_text("the rows are resampled")
        return _Joined(parts, _SideBySide(output, [part.output for part in parts], warnings))

    def _by_sinc(
        self, table: Description, is_sound: bool, grid: Column, onto: OneAxis
    ) -> list[Step]:
        """Return the steps onto the grid, for a table that would go by sinc on its own."""
        each = replace(self.each, is_rate=self.each.is_rate or is_sound)
        may_filter = each.rule.method == "sinc" or (each.chooses_method and each.is_rate)
        if each.at or not may_filter or not grid.mean_step:
            return []
        step = each.step or Quantity(abs(grid.mean_step), "s" if grid.holds_times else grid.unit)
        each = replace(each, step=step, num=None)
        alone = each.bind(table)
        own = alone.output.coordinate(0)
        if not own or len(own.values) < 2 or BoundSinc not in map(type, alone.parts):
            return []
        rule = replace(onto.rule, method="linear")
        plain = replace(
            onto, rule=rule, chooses_method=False, fills_gaps=False, max_gap=None, is_filtered=True
        )
        places, first, _ = exact_floats(grid, replace(own, values=own.values[:1]))
        if abs(places - first).min() <= 1e-6 * abs(places[1] - places[0]):
            return [each, plain]
        # Its samples lie between the grid's. So much finer, they can be joined by straight lines.
        finer = replace(
            plain,
            at=None,
            onto=None,
            step=Quantity(step.value / _FINER, step.unit),
            rule=replace(each.rule, method="sinc"),
        )
        return [each, finer, plain]

    def _grid(self, tables: Sequence[Description]) -> Column:
        first, *others = (one for table in tables if (one := table.coordinate(0)))
        positions = [_ends(first)]
        for other, name in zip(others, self.names[1:], strict=True):
            _require_comparable(first, other, f"{self.names[0]} and {name}")
            _, ends, scale = exact_floats(first, replace(other, values=_ends(other)))
            positions.append(scale.restore(ends))
        span = replace(first, values=_ends(replace(first, values=np.concatenate(positions))))
        model = replace(tables[0], shape=(2, *tables[0].shape[1:])).with_coordinate(0, span)
        rule = replace(self.each.rule, method="linear")
        grid = replace(self.each, rule=rule, chooses_method=False).bind(model).output.coordinate(0)
        if grid is None:
            raise ShapeError("with --join, --at must be a plain list of positions")
        return grid


def _as_table(source: Description, name: str) -> Description:
    """Return it with listed positions, and without its text."""
    own = source.dimensions[0].coordinate if source.shape else None
    is_table = len(source.shape) == 1 or source.axes[1:] == "C"
    if isinstance(own, Grid) and is_table:
        label = "time" if source.axes[0] == "T" else source.names[0]
        own = Column(f"{label} ({own.unit})", own.at(np.arange(source.shape[0])), unit=own.unit)
    if not is_table or not isinstance(own, Column) or own.values.dtype.kind not in "iufmM":
        raise ShapeError(
            f"--join takes tables or signals whose rows have times or positions, and {name} is "
            "none; name that column with --coordinate, or give their step with --spacing"
        )
    if len(own.values) < 2 or not np.isfinite(own.values).all():
        raise ShapeError(f"{name} needs at least 2 rows, and a position in each")
    listed = source.with_coordinate(0, replace(own, assumed_step=None))
    return listed.with_metadata(table=Columns(), encoding=None)


def _across_midnight(tables: list[Description], names: Sequence[str]) -> list[Description]:
    """Put times of day on the day on which they meet the others'."""
    columns = [one for table in tables if (one := table.coordinate(0))]
    if any(one.values.dtype.kind != "m" for one in columns):
        return tables
    ends = list(map(_ends, columns))
    longest, *others = sorted(range(len(ends)), key=lambda n: ends[n][0] - ends[n][1])
    days = {longest: np.timedelta64(0, "D")}
    for n in others:
        placed = np.concatenate([ends[known] + added for known, added in days.items()])
        days[n] = days_apart(placed, ends[n], f"{names[longest]} and {names[n]}")
    return [
        table.with_coordinate(0, replace(own, values=own.values + days[n] - min(days.values())))
        for n, (table, own) in enumerate(zip(tables, columns, strict=True))
    ]


def _ends(column: Column) -> Block:
    return np.array([column.values.min(), column.values.max()])


def _require_comparable(first: Column, other: Column, both: str) -> None:
    first, other = first.as_dates(), other.as_dates()
    kinds = {one.values.dtype.kind if one.holds_times else "number" for one in (first, other)}
    if len(kinds) > 1:
        raise ShapeError(
            f"{both} have coordinates of different kinds, such as dates and numbers; choose their "
            "column with --coordinate"
        )
    if len({one.utc_offset is None and one.zone is None for one in (first, other)}) > 1:
        raise ShapeError(
            f"of {both}, only one gives a time zone, so their times cannot be compared; add the "
            "other's offset, as in 12:00+01:00"
        )
    units = {first.unit, other.unit}
    if "" in units and units - {"", "s"}:
        raise ShapeError(
            f"of {both}, only one names its coordinate's unit; give the other's in its header, "
            f"as in 'time ({max(units)})'"
        )


def _series_names(tables: Sequence[Description], names: Sequence[str]) -> tuple[str, ...]:
    """A series without a name gets its table's. One whose name another has too gets both."""
    series = []
    for table, name in zip(tables, names, strict=True):
        count = table.size // table.shape[0]
        own = table.metadata.channel_names or (table.metadata.name,) * (count == 1)
        for number, title in enumerate([*own, *[""] * count][:count]):
            series.append((name, title or (name if count == 1 else f"{name}_{number}")))
    uses = Counter(title for _, title in series)
    return tuple(title if uses[title] == 1 else f"{name}_{title}" for name, title in series)


class _SideBySide(BoundStep):
    def __init__(
        self, output: Description, tables: Sequence[Description], warnings: dict[str, str]
    ) -> None:
        self.output = output
        self._columns = [whole(table.shape)[1:] for table in tables]
        self._warnings = warnings

    def can_cut(self, axis: int) -> bool:
        return axis == 0

    def needs(self, region: Box, which: int = 0) -> Selection:
        return selection_of((region[0], *self._columns[which]))

    def share_of_input(self, share: Box) -> Box:
        return share[0], *self._columns[0]

    def scratch_bytes(self, region: Box, gpu: bool) -> int:
        return size_of(region) * self.output.dtype.itemsize

    def cost(self) -> float:
        return 1.0

    def apply(self, blocks: Sequence[Block], region: Box, tally: Tally, out: Block | None) -> Block:
        columns = [block.reshape(len(block), -1) for block in blocks]
        return array_module(blocks[0]).concatenate(columns, 1)

    def warnings(self, counts: Counts) -> dict[str, str]:
        return self._warnings


class _Joined(Composite):
    picture = "joined"

    def __init__(self, tables: Sequence[BoundStep], together: _SideBySide) -> None:
        self._tables = tables
        self._together = together
        self.output = together.output
        self.on_host = any(table.on_host for table in tables)

    def cost(self) -> float:
        return sum(table.work() for table in self._tables) / max(self.output.size, 1)

    def prepare(self, passes: Passes) -> Node:
        return passes.then(self._together, *map(passes.then, self._tables, passes.inputs))
