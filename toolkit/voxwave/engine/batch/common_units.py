"""Bringing the tables of a batch to the units of the first, before they are joined."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from voxwave.core.errors import FormatError
from voxwave.core.inputs import HeldArray
from voxwave.core.measurements import Measurements, Position, SizeUnit, with_rows
from voxwave.core.units import Quantity


class CommonUnits:
    def __init__(self, tables: Sequence[tuple[str, HeldArray]]) -> None:
        """Choose them for these inputs, or raise if their sizes cannot be converted."""
        _require_one_frequency_unit(tables)
        _require_convertible_lengths(tables)
        self._size_unit = _common_size_unit(tables)
        self._position_units: dict[str, str] = {}
        for _, rows in tables:
            own = _measurements(rows)
            for unit in *(position.unit for position in own.positions), own.length_unit:
                self._position_units.setdefault(_measures(unit), unit)

    def converted(self, rows: HeldArray) -> HeldArray:
        own = _measurements(rows)
        metadata = rows.description.metadata
        if not (own.positions or own.length_unit) and own.size_unit is None:
            return rows
        names = list(metadata.channel_names)
        factors = [1.0] * len(names)
        for position in own.positions:
            wanted = Position(position.stem, self._position_units[_measures(position.unit)])
            column = names.index(position.name)
            names[column] = wanted.name
            factors[column] = Quantity(1, position.unit).to(wanted.unit)
        for name in own.lengths if own.length_unit else ():
            common = self._position_units[_measures(own.length_unit)]
            factors[names.index(name)] = Quantity(1, own.length_unit).to(common)
        if own.size_unit and self._size_unit and len(rows.block):
            length = Quantity(1, own.size_unit.unit).to(self._size_unit.unit)
            for name, power in own.powers:
                factors[names.index(name)] = length**power
        columns = replace(own, size_unit=self._size_unit)
        metadata = replace(metadata, channel_names=tuple(names), table=columns)
        values = rows.block if set(factors) == {1.0} else rows.block * factors
        return HeldArray(values, with_rows(replace(rows.description, metadata=metadata), values))


def units_in(rows: HeldArray) -> Hashable:
    """Return a value that is equal for tables of which ``CommonUnits`` need only see one."""
    own = _measurements(rows)
    return own.positions, own.size_unit, own.cycles_in, own.length_unit, bool(len(rows.block))


def _measurements(rows: HeldArray) -> Measurements:
    columns = rows.description.metadata.table
    return columns if isinstance(columns, Measurements) else Measurements()


def _measures(unit: str) -> str:
    return Quantity(1, unit).measures


def _require_one_frequency_unit(tables: Sequence[tuple[str, HeldArray]]) -> None:
    """A density changes with that unit too, so only the transform can convert a spectrum."""
    first_name, first_rows = tables[0]
    first = _measurements(first_rows).cycles_in
    for name, rows in tables:
        if (own := _measurements(rows).cycles_in) != first:
            remedy = f"--frequency-unit {first} gives them one unit, and " if first and own else ""
            raise FormatError(
                f"frequencies are per {first or 'sample'} for {first_name} but per "
                f"{own or 'sample'} for {name}, so they cannot share a table; {remedy}"
                "-o DIR/ gives each input its own"
            )


def _require_convertible_lengths(tables: Sequence[tuple[str, HeldArray]]) -> None:
    units = [(name, _measurements(rows).length_unit) for name, rows in tables if len(rows.block)]
    for name, unit in units[1:]:
        first_name, first = units[0]
        if _measures(unit) != _measures(first):
            raise FormatError(
                f"widths are in {first or 'samples'} for {first_name} but in {unit or 'samples'} "
                f"for {name}, so they cannot share a table; -o DIR/ gives each input its own, and "
                "--spacing gives all one step"
            )


def _common_size_unit(tables: Sequence[tuple[str, HeldArray]]) -> SizeUnit | None:
    # An input without objects has no sizes that could disagree.
    filled = [(name, rows) for name, rows in tables if len(rows.block)] or tables[:1]
    first_name, first_rows = filled[0]
    first = _measurements(first_rows).size_unit
    if first is None:
        return None
    for name, rows in filled:
        own = _measurements(rows).size_unit or first
        if (_measures(own.unit), own.power) != (_measures(first.unit), first.power):
            raise FormatError(
                f"sizes are in {first} for {first_name} but in {own} for {name}, so they cannot "
                "share a table; -o DIR/ gives each input its own, --op count counts samples, and "
                "convert --spacing calibrates an image"
            )
    return first
