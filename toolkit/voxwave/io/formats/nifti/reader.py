"""A NIfTI file's array, with x last, so that it is nibabel's transposed."""

import math
from typing import Any

import numpy as np

from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Kind, Metadata
from voxwave.core.regions import Box
from voxwave.core.units import declared_spacing
from voxwave.io.contract import Format, Reading, Source
from voxwave.io.damage import damage_reported
from voxwave.io.formats.nifti.affine import grids_of
from voxwave.io.formats.nifti.header import (
    LABEL_INTENT,
    LETTERS,
    LONGEST_HEADER,
    TIME_UNITS,
    NiftiExtras,
    parse_header,
)
from voxwave.io.formats.shared.acquisitions import RGB
from voxwave.io.formats.shared.gzipped import StoredArray, read_start
from voxwave.io.views.declared import scalings_of

_UNASSOCIATED_ALPHA = 2


class NiftiSource(Source):
    def __init__(self, found: Format, reading: Reading) -> None:
        self.format = found
        data = read_start(reading.file, LONGEST_HEADER)
        with damage_reported("the NIfTI header is damaged or cut short"):
            header = parse_header(data)
            shape = tuple(map(int, header.get_data_shape()))[::-1]
            if not 0 < header["dim"][0] <= len(LETTERS) or min(shape) < 0:
                raise ValueError(f"its dimensions are {header['dim']}")
            stored = header.get_data_dtype()
            if not stored.itemsize:
                raise FormatError(f"nibabel cannot read samples of type {header['datatype']}")
            offset = max(header.get_data_offset(), header.single_vox_offset)
            coordinates = [*grids_of(header), _times(header), None, None, None]
            axes = [Axis(*pair) for pair in zip(LETTERS, coordinates, strict=True)]
            dimensions = tuple(axes[: len(shape)][::-1])
            metadata = _metadata(header, stored)
        if stored.names:
            shape += (len(stored.names),)
            dimensions += (Axis("S"),)
            stored = np.dtype(np.uint8)
        self._samples = StoredArray(reading, offset, shape, stored)
        self.description = Description(shape, stored.newbyteorder("="), dimensions, metadata)
        self.grain = (1,) * len(shape)

    def read(self, box: Box, out: HostArray) -> None:
        self._samples.read(box, out)

    def close(self) -> None:
        self._samples.close()


def _times(header: Any) -> Grid | None:
    code = header["xyzt_units"] & 0o70
    unit = next((unit for unit, own in TIME_UNITS.items() if own == code), "")
    step = declared_spacing(header["pixdim"][4], unit, "time")
    start = float(str(header["toffset"]))
    return step and Grid(step.value, step.unit, start if math.isfinite(start) else 0.0)


def _metadata(header: Any, stored: DType) -> Metadata:
    extras = NiftiExtras(header.binaryblock)
    notes = header["descrip"].item().partition(b"\0")[0].decode("latin-1")
    if stored.names:
        alpha = (_UNASSOCIATED_ALPHA,) if "A" in stored.names else ()
        return Metadata(photometric=RGB, extra_samples=alpha, notes=notes, extras=extras)
    slope, intercept = header.get_slope_inter()
    scalings = () if slope is None else scalings_of([slope], [intercept])
    is_labels = header["intent_code"] == LABEL_INTENT and stored.kind in "iu" and not scalings
    kind = Kind.LABELS if is_labels else Kind.MEASUREMENT
    return Metadata(kind=kind, scalings=scalings, notes=notes, extras=extras)
