"""A variable of a NetCDF-3 file as a source."""

import math
from contextlib import suppress
from dataclasses import replace
from typing import IO

import numpy as np

from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_sane_shape
from voxwave.core.regions import Box, format_shape
from voxwave.data.cf.reading import Lookup, with_companions, with_meaning
from voxwave.data.cf.variables import StoredVariable
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.formats.hdf5.dimensions import with_current_record
from voxwave.io.formats.hdf5.fills import undeclared_fill
from voxwave.io.formats.netcdf3.header import Layout, data_names, read_layouts
from voxwave.io.formats.shared.conventions import with_conventions
from voxwave.io.formats.shared.record import KEY, MALFORMED, parsed_record
from voxwave.io.plain_array import PlainArray, read_exactly

# Shorter records are read many at a time, with the other variables' samples between them.
_LONG_RECORD_BYTES = 2**16


def open_netcdf3(reading: Reading, file_format: Format) -> Source:
    layouts = read_layouts(reading.file)

    def lookup(name: str) -> StoredVariable | None:
        if name not in layouts:
            return None
        own = layouts[name]
        load = _VariableSource(reading.file, own, file_format).load
        return StoredVariable(name, own.dimensions, own.attributes, own.shape, load)

    options = reading.options
    contents = {
        name: f"{format_shape(one.shape)} {one.dtype.name}" for name, one in layouts.items()
    }
    likely = [
        name
        for name in data_names(layouts)
        if math.prod(layouts[name].shape) != 1 and layouts[name].dtype.kind != "S"
    ]
    select = options.select and options.select.strip("/")
    key = choose_array(select, contents, likely or list(layouts))
    layout = layouts[key]
    source = _VariableSource(reading.file, layout, file_format)
    source.description = _described(source.description, key, layout, lookup)
    if len(contents) > 1:
        source.contents = contents
        source.selected = key
    fill = undeclared_fill(source, layout.attributes, options.is_stacked)
    return with_conventions(source, layout.attributes, fill, options.unscale)


def _described(bare: Description, name: str, layout: Layout, lookup: Lookup) -> Description:
    named = replace(bare, dimensions=tuple(Axis(name=one) for one in layout.dimensions))
    found = with_meaning(named, name, layout.attributes, lookup)
    # xarray copies our record along when it saves one of our results in this format.
    with suppress(*MALFORMED):
        record = parsed_record(layout.attributes.get(KEY))
        found = with_current_record(found, record, layout.dimensions)
    return with_companions(found, layout.attributes, lookup)


class _VariableSource(Source):
    """It reads the file, not SciPy's map, which would fill memory and crash if the file shrank."""

    def __init__(self, file: IO[bytes], layout: Layout, file_format: Format) -> None:
        require_sane_shape(layout.shape)
        self._file = file
        self._layout = layout
        self.format = file_format
        self.description = Description.bare(layout.shape, layout.dtype)
        self.grain = (1,) * len(layout.shape)

    def read(self, box: Box, out: HostArray) -> None:
        layout = self._layout
        fd = self._file.fileno()
        if not box or layout.strides[0] * layout.shape[0] == self.description.nbytes:
            PlainArray(fd, layout.offset, layout.shape, layout.dtype).read(box, out)
        elif layout.strides[0] < _LONG_RECORD_BYTES:
            self._read_short_records(box, out)
        else:
            for place, record in enumerate(box[0]):
                offset = layout.offset + record * layout.strides[0]
                stored = PlainArray(fd, offset, layout.shape[1:], layout.dtype)
                stored.read(box[1:], out[place, ...])

    def _read_short_records(self, box: Box, out: HostArray) -> None:
        layout = self._layout
        stride = layout.strides[0]
        own_bytes = math.prod(layout.shape[1:]) * layout.dtype.itemsize
        within = tuple(slice(span.start, span.stop) for span in box[1:])
        at_once = SCRATCH_BYTES // stride
        for first in range(0, len(box[0]), at_once):
            records = box[0][first : first + at_once]
            data = np.empty((len(records) - 1) * stride + own_bytes, np.uint8)
            read_exactly(self._file.fileno(), data.data, layout.offset + records.start * stride)
            shape = (len(records), *layout.shape[1:])
            values = np.ndarray(shape, layout.dtype, data, strides=layout.strides)
            out[first : first + at_once] = values[:, *within]

    def close(self) -> None:
        self._file.close()
