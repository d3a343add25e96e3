"""A table as a source. Its columns are held in memory."""

from collections.abc import Sequence

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HeldArray, HostArray
from voxwave.data.tabulating import Tabulation, tabulate
from voxwave.formats.base import Format, Source


class TableSource(HeldArray, Source):
    def __init__(
        self, found: Format, columns: Sequence[Column], rules: Tabulation, notes: Sequence[str]
    ) -> None:
        series, description, more_notes = tabulate(columns, rules)
        super().__init__(series, description)
        self.format, self.warnings = found, (*notes, *more_notes)


def records_as_table(source: Source, rules: Tabulation) -> Source:
    """A structured array, with a column for each field."""
    with source:
        shape, dtype = source.description.shape, source.description.dtype
        names = dtype.names or ()
        if len(shape) > 1 or any(dtype[name].shape or dtype[name].kind == "V" for name in names):
            raise FormatError("a structured array must be a table: 1-D, with one value a field")
        records = source.load().reshape(-1)
    columns = [Column(name, _as_text(records[name]), place) for place, name in enumerate(names)]
    table = TableSource(source.format, columns, rules, ())
    table.contents, table.selected = source.contents, source.selected
    return table


def _as_text(values: HostArray) -> HostArray:
    """Bytes become strings; other values stay as they are."""
    if values.dtype.kind != "S":
        return values
    try:
        return np.strings.decode(values, "utf-8")
    except UnicodeDecodeError:
        return np.strings.decode(values, "latin-1")
