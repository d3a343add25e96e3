"""Writing a text table."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from voxwave.core.columns import Column
from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.zones import offset_text
from voxwave.io.formats.shared.tables import TableSink
from voxwave.io.formats.text.formatting import (
    POOL,
    TEXT,
    clock_cell,
    date_cells,
    in_coarsest_unit,
    joined_lines,
    number_cells,
)
from voxwave.io.formats.text.numbers import Cells, matches
from voxwave.io.formats.text.spelling import FORMULA, NUMBER
from voxwave.io.publish.destination import Destination
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

_BATCH_CELLS = 2**15
# A number, or signs and digits as in +/+, can call nothing in a spreadsheet.
_HARMLESS = rf"\s*(?:{NUMBER}|[-+][-+/\d\s.,()]*)\s*"
#: Gives the cells of a range of rows.
Spelling = Callable[[range], Cells]


class TextSink(TableSink):
    def __init__(self, destination: Destination, description: Description, delimiter: str):
        super().__init__(destination.folder, description)
        self._file = destination.file
        self._delimiter = delimiter

    def finish(self) -> None:
        spellings = {column: self._spelling(column) for column in self.carried}
        if names := self.names(is_optional=True):
            cells = self._text(np.array(names, object))
            header = [cells[place : place + 1] for place in range(len(names))]
            self._file.write(joined_lines(header, self._delimiter))

        def lines(rows: range) -> Any:
            # One conversion for all columns, since there may be thousands.
            cells = self._cells(self.values(rows).T.reshape(-1))
            series = [cells[start : start + len(rows)] for start in range(0, len(cells), len(rows))]
            return joined_lines(
                self.with_carried(series, lambda column: spellings[column](rows)), self._delimiter
            )

        batches = self.batches(_BATCH_CELLS)
        for start in range(0, len(batches), cores()):
            self._file.writelines(in_parallel(lines, batches[start : start + cores()]))

    def _spelling(self, column: Column) -> Spelling:
        if column.values.dtype.kind != "M":
            return lambda rows: self._cells(column.values[rows.start : rows.stop])
        if column.zone:
            return _zoned_spelling(column)
        offset = column.utc_offset
        zone = ""
        if offset is not None:
            zone = offset_text(offset) if offset else "Z"
        values = in_coarsest_unit(column.local if zone else column.values, allows_days=not zone)
        return lambda rows: date_cells(values[rows.start : rows.stop], zone)

    def _cells(self, values: HostArray) -> Cells:
        kind = values.dtype.kind
        if kind == "M":
            return date_cells(in_coarsest_unit(values, allows_days=True), "")
        if kind == "m":
            stamps = in_coarsest_unit(np.datetime64(0, "s") + values, allows_days=False)
            return pa.array(list(map(clock_cell, stamps, values.astype("m8[h]").tolist())), TEXT)
        return number_cells(values) if kind in "biuf" else self._text(values)

    def _text(self, values: HostArray) -> Cells:
        if values.dtype.kind == "S":
            values = np.strings.decode(values, "latin-1")
        # A column of names, such as that of a batch's files, has few distinct ones.
        encoded = pc.dictionary_encode(
            pa.array(values.astype(object), TEXT, memory_pool=POOL), memory_pool=POOL
        )
        cells = encoded.dictionary
        apostrophe, quote, nothing = (pa.scalar(s, TEXT) for s in ("'", '"', ""))
        formulas = matches(cells, FORMULA) & ~matches(cells, _HARMLESS)
        cells = pc.if_else(formulas, pc.binary_join_element_wise(apostrophe, cells, nothing), cells)
        lone = self._delimiter == " " or (self.series == 1 and not self.description.metadata.table)
        special = re.escape(self._delimiter) + ("\t" if self._delimiter == " " else "")
        fragile = matches(cells, rf'(?s).*["\r\n{special}].*' + ("|" if lone else ""))
        quoted = pc.replace_substring(cells, '"', '""')
        quoted = pc.binary_join_element_wise(quote, quoted, quote, nothing)
        return pc.take(pc.if_else(fragile, quoted, cells), encoded.indices, memory_pool=POOL)


def _zoned_spelling(column: Column) -> Spelling:
    """Each row has its own offset, so that the local days outlive a pipe."""
    assert column.zone
    # ISO 8601 has no seconds in an offset, which some zones had long ago.
    offsets = column.zone.offsets(column.values).astype("m8[m]")
    local = in_coarsest_unit(column.values + offsets, allows_days=False)
    minutes, indices = np.unique(offsets.astype(np.int64), return_inverse=True)
    zones = pa.array(list(map(offset_text, minutes.tolist())), TEXT).take(indices)
    return lambda rows: date_cells(local[rows.start : rows.stop], zones[rows.start : rows.stop])
