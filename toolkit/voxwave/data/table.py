"""The library's container for a table."""

from collections.abc import Mapping
from datetime import timedelta, timezone
from typing import Any, Self

import numpy as np

from voxwave.core.blocks import as_block, to_host
from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description
from voxwave.core.zones import NamedZone, named_zone, zone_of_rows
from voxwave.data.array import Array
from voxwave.data.tabulating import Tabulation, columns_of, tabulate, with_row_labels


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
        """These are the names of the series; a table without a header has none."""
        return self.channel_names

    @property
    def coordinate(self) -> Any:
        """It holds a number or a ``datetime64`` a row, or is None if the table has none."""
        own = self._description.coordinate(0)
        return own and own.as_dates().values

    @property
    def coordinate_name(self) -> str | None:
        own = self._description.coordinate(0)
        return own.name if own else None

    @property
    def text(self) -> dict[str, Any]:
        return {column.name or str(column.place): column.values for column in self._columns.text}

    @classmethod
    def from_pandas(cls, frame: Any, coordinate: str | None = None) -> Self:
        """An index becomes a column, unless it merely counts the rows from 0."""
        frame = frame.to_frame() if frame.ndim == 1 else frame
        is_numbered = not any(frame.index.names) and frame.index.dtype.kind in "iu"
        if not is_numbered:
            frame = frame.reset_index()
        columns = [
            _column(str(name), values, place) for place, (name, values) in enumerate(frame.items())
        ]
        rules = Tabulation(None, coordinate, "declared")
        if is_numbered:
            columns = with_row_labels(frame.index.to_numpy(), columns, rules)
        return cls._described(*tabulate(columns, rules)[:2])

    @classmethod
    def from_xarray(cls, array: Any) -> Self:
        """Return a ``DataArray`` whose first dimension is the rows, and whose second the series."""
        from voxwave.data.xarrays import as_table, from_xarray

        data, found = from_xarray(array)
        return cls._described(data, as_table(array, found))

    def to_pandas(self) -> Any:
        """Return a ``DataFrame`` of all columns, the coordinate too, in the table's order."""
        import pandas  # whoever asks for one has it

        columns = columns_of(to_host(self.data), self._describe(self.data))
        frame = pandas.DataFrame({place: one.values for place, one in enumerate(columns)})
        for place, one in enumerate(columns):
            if one.utc_offset is not None:
                fixed = timezone(timedelta(minutes=one.utc_offset))
                zone = one.zone.name if isinstance(one.zone, NamedZone) else fixed
                frame[place] = frame[place].dt.tz_localize("UTC").dt.tz_convert(zone)
        return frame.set_axis([one.name or place for place, one in enumerate(columns)], axis=1)

    def __getitem__(self, name: Any) -> Any:
        """Return any column by its name, or else rows, as an ``Array`` does."""
        if not isinstance(name, str):
            return super().__getitem__(name)
        if name in self.names:
            return self.data if self.data.ndim == 1 else self.data[:, self.names.index(name)]
        return self.coordinate if name == self.coordinate_name else self.text[name]

    def _like(self, data: Any, description: Description) -> Array:
        return container(data, description)

    @property
    def _columns(self) -> Columns:
        return self._description.metadata.table or Columns()

    def __repr__(self) -> str:
        return (
            f"Table({self.shape} {self.dtype}, {self.names}, coordinate={self.coordinate_name!r})"
        )


def _column(name: str, series: Any, place: int) -> Column:
    """pandas has types of its own for text, time zones and missing values."""
    if getattr(series.dtype, "tz", None):
        instants = series.dt.tz_convert(None).to_numpy()
        offsets = series.dt.tz_localize(None).to_numpy() - instants
        offset, zone = zone_of_rows(instants, offsets, named_zone(str(series.dtype.tz)))
        return Column(name, instants, place, utc_offset=offset, zone=zone)
    if series.dtype.kind in "biuf" and series.hasnans:
        return Column(name, series.to_numpy(float, na_value=np.nan), place)
    values = series.to_numpy()
    return Column(
        name,
        np.where(series.isna(), "", values).astype(str) if values.dtype.hasobject else values,
        place,
    )


def container(data: Any, description: Description) -> Array:
    """Return a ``Table`` if that is what the description describes, or else an ``Array``."""
    return (Table if description.metadata.table else Array)._described(data, description)
