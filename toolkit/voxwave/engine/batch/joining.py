"""One table for the rows of all inputs of a batch."""

import os
import pickle
import tempfile
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import IO, Any, NamedTuple

import numpy as np

from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.errors import VoxwaveError
from voxwave.core.inputs import HeldArray
from voxwave.core.measurements import Measurements
from voxwave.core.metadata import Metadata
from voxwave.core.regions import as_slice
from voxwave.engine.batch.common_units import CommonUnits, units_in
from voxwave.engine.batch.matching_columns import as_text, by_name, keyed_columns, kind_of
from voxwave.engine.batch.pairs import FilePair
from voxwave.io.cache import SegmentCache
from voxwave.io.formats.shared.tables import TextInFile
from voxwave.io.input_file import InputFile
from voxwave.io.opening import open_source
from voxwave.io.read_options import ReadOptions
from voxwave.io.writing import Output

_FILE = "file"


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
        columns = tuple(
            (key, one.values.dtype, kind_of(one)) for key, one in keyed_columns(rows).items()
        )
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
        alike = by_name([keyed_columns(units.converted(rows)) for _, rows in examples])
        length = sum(self._parts[pair].length for pair in pairs)
        names = Column(_FILE, TextInFile(self._temporary_file(), length))
        series = [key for key, columns in alike.items() if {*map(kind_of, columns)} == {"numbers"}]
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
            rows = units.converted(self._rows(pair))
            own = keyed_columns(rows)
            values = np.empty((len(span), len(series)), dtype)
            for place, key in enumerate(series):
                values[:, place] = own[key].values if key in own else np.nan
            sink.write((span, range(len(series))), values)
            names.values[as_slice(span)] = [name_in_table(pair)]
            for key, column in carried.items():
                if column.holds_times:
                    cells = own[key].values if key in own else "NaT"
                else:
                    cells = as_text(own[key]) if key in own else [_implied(rows, column.name)]
                column.values[as_slice(span)] = cells
        sink.finish()
        return sink.warnings

    def _rows(self, pair: FilePair) -> HeldArray:
        self._spool.seek(self._parts[pair].offset)
        rows: HeldArray = pickle.load(self._spool)
        return rows

    def _room_for(self, columns: Sequence[Column], length: int) -> Any:
        """Dates are held, since their spelling depends on all of them. A mix of kinds is text."""
        if columns[0].holds_times and len({*map(kind_of, columns)}) == 1:
            return np.empty(length, np.result_type(*(one.values for one in columns)))
        return TextInFile(self._temporary_file(), length)

    def _temporary_file(self) -> IO[bytes]:
        output = self._output
        return output.enter_context(tempfile.TemporaryFile(dir=output.destination.folder))


def _implied(rows: HeldArray, name: str) -> str:
    table = rows.description.metadata.table
    return dict(table.implied).get(name, "") if isinstance(table, Measurements) else ""


def name_in_table(pair: FilePair) -> str:
    """A file's name may hold bytes that are no text."""
    return os.fsencode(pair.name).decode(errors="backslashreplace")


def is_joined_table(name: str) -> bool:
    with (
        suppress(VoxwaveError),
        open_source(InputFile(name), ReadOptions(), SegmentCache()) as source,
    ):
        metadata = source.description.metadata
        text = metadata.table.text if metadata.table else ()
        # Without rows, no column is known to hold text.
        first = next((one.name for one in text if not one.place), None)
        return _FILE in (first, *metadata.channel_names[:1])
    return False


def inputs_in(table: str, cache: SegmentCache) -> set[str] | None:
    """Return the inputs that have rows in a joined table, or None if it cannot be read back."""
    with suppress(VoxwaveError), open_source(InputFile(table), ReadOptions(), cache) as source:
        columns = source.description.metadata.table
        for column in columns.text if columns else ():
            if column.name == _FILE:
                return set(column.values.tolist())
        return set()  # the table of a single input names none
    return None
