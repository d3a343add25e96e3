"""Writing a table as Parquet, one group of rows at a time."""

import json
from dataclasses import astuple
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.zones import NamedZone, ObservedZone, Zone, offset_text
from voxwave.io.formats.parquet.metadata import CLOCK_CHANGES, file_metadata
from voxwave.io.formats.shared.tables import TableSink
from voxwave.io.publish.destination import Destination

_GROUP_CELLS = 2**22
_CODECS = {"none": "none", "zlib": "gzip", "zstd": "zstd"}


class ParquetSink(TableSink):
    def __init__(self, destination: Destination, description: Description, compress: str) -> None:
        if description.dtype.char in "gG":
            raise FormatError(
                "Parquet cannot hold long doubles; write .csv, or give --dtype float64"
            )
        super().__init__(destination.folder, description)
        self._file = destination.file
        self._codec = _CODECS[compress]

    def finish(self) -> None:
        given = self.names(is_optional=False) or []
        names = [name or f"column{place}" for place, name in enumerate(given)]
        offset = self.description.metadata.utc_offset

        def group(rows: range) -> Any:
            series = [_arrow(values, offset) for values in self.values(rows).T]

            def carried(column: Column) -> Any:
                return _arrow(column.values[rows.start : rows.stop], column.utc_offset, column.zone)

            extras = self.with_carried([None] * len(series), _field_metadata)
            arrays = self.with_carried(series, carried)
            fields = [
                pa.field(name, array.type, metadata=extra)
                for name, array, extra in zip(names, arrays, extras, strict=True)
            ]
            return pa.table(arrays, schema=pa.schema(fields))

        settings = {"compression": self._codec, "write_page_checksum": True}
        schema = pa.schema(list(group(range(0)).schema), file_metadata(self.description))
        with parquet.ParquetWriter(self._file, schema, **settings) as writer:
            for rows in self.batches(_GROUP_CELLS):
                writer.write_table(group(rows), _GROUP_CELLS)


def _field_metadata(column: Column) -> dict[bytes, str] | None:
    if not isinstance(column.zone, ObservedZone):
        return None
    return {CLOCK_CHANGES: json.dumps(astuple(column.zone))}


def _arrow(values: Any, utc_offset: int | None, zone: Zone | None = None) -> Any:
    kind = values.dtype.kind
    if kind in "USO":
        text = np.strings.decode(values, "latin-1") if kind == "S" else values
        return pa.array(text.astype(object), pa.large_string())
    if kind in "Mm" and np.datetime_data(values.dtype)[0] != "ns":
        values = values.astype(f"{kind}8[us]")
    if values.dtype.char in "eg":
        values = values.astype(np.float32 if values.dtype.char == "e" else np.float64)
    found = pa.array(np.ascontiguousarray(values))
    if kind != "M" or utc_offset is None:
        return found
    fixed = offset_text(utc_offset) if utc_offset and not zone else "UTC"
    name = zone.name if isinstance(zone, NamedZone) else fixed
    return found.cast(pa.timestamp(found.type.unit, name))
