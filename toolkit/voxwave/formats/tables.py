"""A table as a source. Its columns are held in memory."""

from collections.abc import Sequence

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.errors import FormatError
from voxwave.core.regions import Box, index_of, whole
from voxwave.core.tabulating import Tabulation, tabulate
from voxwave.formats.base import HostArray, Source


class TableSource(Source):
    def __init__(
        self, format_name: str, columns: Sequence[Column], rules: Tabulation, notes: Sequence[str]
    ) -> None:
        self._series, self.description, more_notes = tabulate(columns, rules)
        self.format, self.warnings = format_name, (*notes, *more_notes)
        self.grain = (1,) * self._series.ndim

    def read(self, box: Box, out: HostArray) -> None:
        out[...] = self._series[index_of(box)]

    def close(self) -> None:
        """The file was closed once it was parsed."""


def records_as_table(source: Source, rules: Tabulation) -> Source:
    """A structured array, with a column for each field."""
    with source:
        shape, dtype = source.description.shape, source.description.dtype
        names = dtype.names or ()
        if len(shape) > 1 or any(dtype[name].shape or dtype[name].kind == "V" for name in names):
            raise FormatError("a structured array must be a table: 1-D, with one value a field")
        records = source.load(whole(shape)).reshape(-1)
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
