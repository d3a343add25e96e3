"""calc on tables of objects, whose rows are paired by their keys and keep them."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.blocks import to_host
from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.errors import ShapeError
from voxwave.core.inputs import HeldArray, Input
from voxwave.core.keys import keys_of
from voxwave.core.passes import Composite, Passes
from voxwave.core.step import BoundStep
from voxwave.data.tabulating import columns_of


def with_keys(name: str) -> str:
    """Return the name for all of a table, which ``x["label"]`` picks from; ``x`` has no keys."""
    return f"{name}[]"


class KeyedCalc(Composite):
    on_host = True

    def __init__(
        self,
        named: Mapping[str, Description],
        unpicked: Collection[str],
        bind: Callable[[Mapping[str, Description]], BoundStep],
    ) -> None:
        self._named = named
        self._source = named["x"]
        self._tables = [name for name, one in named.items() if keys_of(one)]
        #: For each array that the expression sees: the input, and for a table the series.
        self._parts: dict[str, tuple[str, list[int] | None]] = {}
        for name in named:
            self._parts[name] = name, self._series(name, unpicked) if name in self._tables else None
        for name in self._tables:
            self._parts[with_keys(name)] = name, list(range(len(_names(named[name]))))
        self._seen = {part: self._described(*source) for part, source in self._parts.items()}
        self._inner = bind(self._seen)
        inner = self._inner.output
        own = _names(self._source)
        if inner.axes not in ("T", "TC") or inner.dtype.kind == "c":
            raise ShapeError("a table of objects can only hold real values, a few for each row")
        keys = keys_of(self._source)
        self._keys = [index for index, name in enumerate(own) if name in keys]
        made = _names(inner) or ("result",)
        if len(made) + len(self._keys) == len(own) and set(made) <= set(own) - set(keys):
            names = own
        else:
            names = (*(own[index] for index in self._keys), *made)
        self._places = [at for at, name in enumerate(names) if name in keys][: len(self._keys)]
        shape = (self._source.shape[0], len(names))
        table = Columns(text=self._source.metadata.table.text)  # type: ignore[union-attr]
        output = Description.labelled(shape, np.dtype(float), "TC", metadata=self._source.metadata)
        output = output.with_coordinate(0, self._source.coordinate(0))
        self.output = output.with_metadata(channel_names=names, table=table)

    def cost(self) -> float:
        return self._inner.cost()

    def prepare(self, passes: Passes) -> Input:
        nodes = dict(zip(self._named, passes.inputs, strict=True))
        count = self.output.shape[0]
        rows = np.empty(self.output.shape)
        held = {
            name: passes.runner.readable(passes.kept(nodes[name])).load() for name in self._tables
        }
        ours = _key_columns(held["x"], self._source)
        for name in self._tables[1:]:
            theirs = _key_columns(held[name], self._named[name])
            held[name] = held[name][_paired_rows(ours, theirs, name)]
        if not count:
            return HeldArray(rows, self.output)
        held = {name: values.reshape(count, -1) for name, values in held.items()}
        inputs = [
            nodes[name]
            if series is None
            else HeldArray(np.ascontiguousarray(held[name][:, series]).reshape(seen.shape), seen)
            for (name, series), seen in zip(self._parts.values(), self._seen.values(), strict=True)
        ]
        values = to_host(passes.held(passes.then(self._inner, *inputs)))
        rows[:, self._places] = held["x"][:, self._keys]
        rows[:, np.delete(np.arange(rows.shape[1]), self._places)] = values.reshape(count, -1)
        return HeldArray(rows, self.output)

    def _series(self, name: str, unpicked: Collection[str]) -> list[int]:
        """Return the indices of a table's measurements, in the order of those of ``x``."""
        own = _measured(self._named[name])
        wanted = _measured(self._source)
        # A lone measurement goes with all of the other table's.
        is_lone = len(own) == 1 or (len(wanted) == 1 and wanted[0] not in own)
        if is_lone or "x" not in unpicked or name not in unpicked:
            wanted = own
        if missing := [one for one in wanted if one not in own]:
            raise ShapeError(
                f"{name} has no column {missing[0]!r}; choose the columns of x with --columns, or "
                f'pick them, as in x["{wanted[0]}"] / {name}["{own[0]}"]'
            )
        return [_names(self._named[name]).index(one) for one in wanted]

    def _described(self, name: str, series: list[int] | None) -> Description:
        own = self._named[name]
        if series is None:
            return own
        shape = (self._source.shape[0], len(series))
        metadata = replace(own.metadata.of_channels(series), table=Columns())
        return Description.labelled(shape, own.dtype, "TC", metadata=metadata)


def _names(table: Description) -> tuple[str, ...]:
    return table.metadata.channel_names


def _measured(table: Description) -> list[str]:
    keys = keys_of(table)
    return [name for name in _names(table) if name not in keys]


def _key_columns(values: Any, table: Description) -> dict[str, Column]:
    """Text and dates count as keys, whatever their names."""
    measured = _measured(table)
    return {one.name: one for one in columns_of(values, table) if one.name not in measured}


def _paired_rows(ours: Mapping[str, Column], theirs: Mapping[str, Column], name: str) -> Any:
    """Return their row for each of ours. One serves several where they lack a key, such as c."""
    shared = [key for key in ours if key in theirs]
    if not shared:
        raise ShapeError(f"x and {name} share no key column, so their rows cannot be paired")
    own, other = (
        list(zip(*(_comparable(columns[key].values) for key in shared), strict=True))
        for columns in (ours, theirs)
    )
    if own == other:
        return np.arange(len(own))

    def unpaired(problem: str, row: tuple[Any, ...]) -> ShapeError:
        cells = ", ".join(f"{key}={cell}" for key, cell in zip(shared, row, strict=True))
        return ShapeError(
            f"the rows of x and {name} do not pair: {problem} {cells}; rows are paired by the keys "
            "that both tables have, and --columns can leave one out"
        )

    found: dict[tuple[Any, ...], int] = {}
    for index, row in enumerate(other):
        if found.setdefault(row, index) != index:
            raise unpaired(f"{name} has several rows with", row)
    known = set(own)
    for lacking, rows, present in (name, own, found), ("x", other, known):
        for row in rows:
            if row not in present:
                raise unpaired(f"{lacking} has no row with", row)
    return np.array([found[row] for row in own], np.intp)


def _comparable(values: Any) -> list[str]:
    if values.dtype.kind == "M":
        return [str(one) for one in np.datetime_as_string(values.astype("M8[us]"), "auto")]
    if values.dtype.kind not in "iuf":
        return [str(one) for one in values]
    # Positions that were summed in another order differ in their last digits.
    return [str(int(one)) if one % 1 == 0 else f"{one:.9g}" for one in values.tolist()]
