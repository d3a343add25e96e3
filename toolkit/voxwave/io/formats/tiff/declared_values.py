"""What GDAL, ImageJ and DigitalMicrograph declare about a TIFF's values: scales and markers."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from voxwave.core.errors import FormatError
from voxwave.core.metadata import Scaling
from voxwave.io.contract import Reading, Source
from voxwave.io.formats.tiff import digital_micrograph, imagej
from voxwave.io.formats.tiff.geotiff import declared_scales, parse_nodata
from voxwave.io.formats.tiff.sidecars import BandValues, values_beside
from voxwave.io.views.declared import Retyped, numbers_among, scalings_of

_SIGNED = (Scaling(1, -imagej.SIGNED_SHIFT),)


def with_declared_values(source: Source, reading: Reading, tiff: Any, keyframe: Any) -> Source:
    """As in GDAL, what lies beside the file outranks what is in it."""
    own = source.description
    beside = values_beside(reading.path) if reading.path and keyframe.index == 0 else {}
    bands = next((own.shape[own.axes.index(axis)] for axis in "CS" if axis in own.axes), 1)
    scalings = _gdal_scalings(keyframe, beside, bands)
    problem = "its scale or offset is no finite number"
    # ImageJ calibrates no floats.
    if tiff.is_imagej and scalings == () and own.dtype.kind in "iu":
        scalings = imagej.calibration(tiff.imagej_metadata or {})
        problem = "its calibration is a curve, which ImageJ applies if it saves the image as 32-bit"
        if own.dtype.kind == "i" and scalings:
            # Signed samples are what this line would make of unsigned ones. Of another, it is
            # unknown which of the two it starts from.
            scalings = () if scalings == _SIGNED else None
            problem = "it has both signed samples and a calibration"
    if scalings == ():
        scalings = digital_micrograph.calibration(keyframe)
        problem = "its DigitalMicrograph calibration of intensities is not a plain factor"
    if scalings is None and reading.options.unscale is not False:
        raise FormatError(f"{problem}; --no-unscale reads the values as they are stored")
    is_signed = tiff.is_imagej and own.dtype == np.uint16 and scalings == _SIGNED
    metadata = replace(own.metadata, scalings=() if is_signed else scalings or ())
    markers = {parse_nodata(one.nodata, own.dtype) for one in beside.values() if one.nodata}
    if len(set(map(str, markers))) > 1:
        raise FormatError(
            "the .aux.xml file beside it gives each band its own nodata value; "
            "take one band out with gdal_translate -b"
        )
    if markers:
        metadata = replace(metadata, nodata=markers.pop())
    source.description = replace(own, metadata=metadata)
    return Retyped(source, np.dtype(np.int16), imagej.SIGNED_SHIFT) if is_signed else source


def _gdal_scalings(
    keyframe: Any, beside: dict[int, BandValues], bands: int
) -> tuple[Scaling, ...] | None:
    """Return each band's scale and offset, or None if they cannot be applied."""
    texts = declared_scales(keyframe)
    for band, values in beside.items():
        given = {("scale", band): values.scale, ("offset", band): values.offset}
        texts |= {key: text for key, text in given.items() if text}
    if not texts:
        return ()
    scales = numbers_among([texts.get(("scale", band), "1") for band in range(bands)])
    offsets = numbers_among([texts.get(("offset", band), "0") for band in range(bands)])
    if sum(map(math.isfinite, scales + offsets)) < 2 * bands:
        return None
    return scalings_of(scales, offsets)
