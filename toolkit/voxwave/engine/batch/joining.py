"""One table for the rows of all inputs of a batch."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np

from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.errors import VoxwaveError
from voxwave.core.inputs import HeldArray
from voxwave.core.metadata import Metadata
from voxwave.core.regions import as_slice
from voxwave.data.tabulating import columns_of
from voxwave.engine.batch.common_units import CommonUnits, units_in
from voxwave.engine.batch.pairs import FilePair
from voxwave.io.cache import SegmentCache
from voxwave.io.formats.shared.tables import TextInFile, row_positions
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions
from voxwave.io.writing import Output

_FILE = "file"
_NUMBERS = "biufc"
#: A column's name, and how many columns of that name come before it.
_Key = tuple[str, int]


class _Part(NamedTuple):
    """The rows of one input."""

    offset: int
    length: int
    #: Parts with the same number have the same columns, types and units.
    form: int


class JoinedTable:
    """A table whose first column names each row's input. The rows wait in a file, not in memory.

    Columns are matched by name, and are empty for an input that lacks them.
    """

    def __init__(self, output: Output) -> None:
        self._output = output
        self._parts: dict[FilePair, _Part] = {}
        self._forms: dict[Hashable, int] = {}
        with output.errors():  # now, so that long work does not end in a refusal
            self._spool = self._temporary_file()

    def __contains__(self, pair: FilePair) -> bool:
        return pair in self._parts

    def add(self, pair: FilePair, rows: HeldArray) -> None:
        """Take an input's rows. The inputs may come in any order."""
        columns = tuple((name, one.values.dtype) for name, one in _columns(rows).items())
        form = self._forms.setdefault((columns, units_in(rows)), len(self._forms))
        self._parts[pair] = _Part(self._spool.tell(), len(rows.block), form)
        with self._output.errors():
            pickle.dump(rows, self._spool, pickle.HIGHEST_PROTOCOL)

    def publish(self, pairs: Sequence[FilePair]) -> Sequence[str]:
        """Write the rows of these inputs in this order, and return the warnings."""
        with self._output.errors():
            warnings = self._write(pairs)
            self._output.commit()
        return warnings

    def _write(self, pairs: Sequence[FilePair]) -> Sequence[str]:
        firsts: dict[int, FilePair] = {}
        for pair in pairs:
            firsts.setdefault(self._parts[pair].form, pair)
        examples = [(pair.name, self._rows(pair)) for pair in firsts.values()]
        units = CommonUnits(examples)
        alike = _by_name([_columns(units.converted(rows)) for _, rows in examples])
        length = sum(self._parts[pair].length for pair in pairs)
        names = Column(_FILE, TextInFile(self._temporary_file(), length))
        series = [key for key, columns in alike.items() if _kinds(columns) <= set(_NUMBERS)]
        carried = {
            key: replace(columns[0], values=self._room_for(columns, length), place=place)
            for place, (key, columns) in enumerate(alike.items(), 1)
            if key not in series
        }
        dtype = np.result_type(float, *(rows.block for _, rows in examples))
        metadata = Metadata(
            channel_names=tuple(name for name, _ in series),
            table=Columns(text=(names, *carried.values())),
        )
        sink = self._output.create(
            Description.labelled((length, len(series)), dtype, "TC", metadata=metadata)
        )
        span = range(0)
        for pair in pairs:
            span = range(span.stop, span.stop + self._parts[pair].length)
            if not span:
                continue
            own = _columns(units.converted(self._rows(pair)))
            values = np.empty((len(span), len(series)), dtype)
            for place, key in enumerate(series):
                values[:, place] = own[key].values if key in own else np.nan
            sink.write((span, range(len(series))), values)
            names.values[as_slice(span)] = [pair.name]
            for key, column in carried.items():
                column.values[as_slice(span)] = _cells(own.get(key), column)
        sink.finish()
        return sink.warnings

    def _rows(self, pair: FilePair) -> HeldArray:
        self._spool.seek(self._parts[pair].offset)
        rows: HeldArray = pickle.load(self._spool)
        return rows

    def _room_for(self, columns: Sequence[Column], length: int) -> Any:
        """Dates are held, since their spelling depends on all of them. A mix of kinds is text."""
        if _kinds(columns) in ({"M"}, {"m"}):
            return np.empty(length, np.result_type(*(one.values for one in columns)))
        return TextInFile(self._temporary_file(), length)

    def _temporary_file(self) -> IO[bytes]:
        output = self._output
        return output.enter_context(tempfile.TemporaryFile(dir=output.destination.folder))


def inputs_in(table: str, cache: SegmentCache) -> set[str] | None:
    """Return the inputs that have rows in a joined table, or None if it cannot be read back."""
    with suppress(VoxwaveError), open_source(InputFile(table), ReadOptions(), cache) as source:
        columns = source.description.metadata.table
        for column in columns.text if columns else ():
            if column.name == _FILE:
                return set(column.values.tolist())
        return set()  # the table of a single input names none
    return None


def _columns(rows: HeldArray) -> dict[_Key, Column]:
    """Evenly spaced rows get their times, as they do in a table of their own."""
    description = rows.description
    if positions := row_positions(description):
        listed = replace(positions, values=positions.values[0 : len(rows.block)])
        description = description.with_coordinate(0, listed)
    seen: Counter[str] = Counter()
    keyed = {}
    for place, column in enumerate(columns_of(rows.block, description)):
        name = column.name or f"column{place}"
        keyed[name, seen[name]] = column if column.name else replace(column, name=name)
        seen[name] += 1
    return keyed


def _by_name(tables: Sequence[Mapping[_Key, Column]]) -> dict[_Key, list[Column]]:
    """Return the columns of each name. A name that the first table lacks keeps its neighbours."""
    order = list(tables[0])
    for own in tables[1:]:
        at = len(order)
        for key in reversed(list(own)):
            if key not in order:
                order.insert(at, key)
            at = order.index(key)
    return {key: [own[key] for own in tables if key in own] for key in order}


def _kinds(columns: Sequence[Column]) -> set[str]:
    return {column.values.dtype.kind for column in columns}


def _cells(own: Column | None, joined: Column) -> Any:
    """Return an input's values for a column of dates or text, or one blank for all its rows."""
    if joined.holds_times:
        return "NaT" if own is None else own.values
    if own is None:
        return [""]
    if own.values.dtype.kind == "f":
        return np.strings.mod("%.17g", own.values).tolist()
    if own.values.dtype.kind == "S":
        return np.strings.decode(own.values, "latin-1").tolist()
    return (own.values if own.values.dtype.kind == "O" else own.values.astype(str)).tolist()
