"""The library's container for a table."""

from collections.abc import Mapping
from typing import Any

from voxwave.core.blocks import as_block, to_host
from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.data.array import Array
from voxwave.data.tabulating import Tabulation, tabulate


class Table(Array):
    """Rows of named columns: series, a coordinate that they share, and text.

    ``data`` holds the series, as (rows, series), or as (rows,) if there is one. ``coordinate``
    names a column, or is "none"; by default the first column is taken if it holds dates or is
    named like a coordinate.
    """

    def __init__(self, columns: Mapping[str, Any], coordinate: str | None = None) -> None:
        given = [
            Column(str(name), to_host(as_block(values)), place)
            for place, (name, values) in enumerate(columns.items())
        ]
        self.data, self._description, _ = tabulate(given, Tabulation(None, coordinate, "declared"))

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the series; empty for a table without a header."""
        return self.channel_names

    @property
    def coordinate(self) -> Any:
        """Numbers or ``datetime64``, one a row; None if the table has no coordinate."""
        return self._columns.coordinate and self._columns.coordinate.values

    @property
    def coordinate_name(self) -> str | None:
        return self._columns.coordinate.name if self._columns.coordinate else None

    @property
    def text(self) -> dict[str, Any]:
        return {column.name or str(column.place): column.values for column in self._columns.text}

    def __getitem__(self, name: str) -> Any:
        """Any column, by its name."""
        if name in self.names:
            return self.data if self.data.ndim == 1 else self.data[:, self.names.index(name)]
        return self.coordinate if name == self.coordinate_name else self.text[name]

    @property
    def _columns(self) -> Columns:
        return self._description.metadata.table or Columns()

    def __repr__(self) -> str:
        return (
            f"Table({self.shape} {self.dtype}, {self.names}, coordinate={self.coordinate_name!r})"
        )


def container(data: Any, description: Description) -> Array:
    """A ``Table`` if that is what the description describes, or else an ``Array``."""
    return (Table if description.metadata.table else Array)._described(data, description)
