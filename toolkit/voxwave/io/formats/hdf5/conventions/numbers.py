"""The short lists of numbers that conventions keep beside their data, and the scales in them."""

import numpy as np

from voxwave.core.errors import FormatError
from voxwave.core.limits import MOST_TABLE_COLUMNS
from voxwave.core.regions import whole
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.conventions.contract import OpenFile
from voxwave.io.formats.hdf5.reader import is_array
from voxwave.io.views.declared import scalings_of


def listed_numbers(file: OpenFile, path: str) -> list[float]:
    """Return a dataset's numbers: none if it is absent, and NaN if it is no short list of them."""
    node = file.find(path)
    if node is None:
        return []
    if not is_array(node) or node.dtype.kind not in "iuf" or node.size > MOST_TABLE_COLUMNS:
        return [np.nan]
    tree.require_own_storage(node)
    return [float(str(one)) for one in tree.read_box(node, whole(node.shape)).ravel()]


def with_scale(
    file: OpenFile, source: Source, scales: list[float], offset: float, called: str
) -> Source:
    """Declare one scale, or one for each channel. ``called`` has their names in the file."""
    own = source.description
    if own.dtype.kind not in "iufc" or file.reading.options.unscale is False:
        return source
    channels = 1 if own.channel_axis is None else own.shape[own.channel_axis]
    if len(scales) not in (1, channels) or not np.isfinite([*scales, offset]).all():
        raise FormatError(
            f"its {called} is not one finite number, or one for each channel, and cannot be "
            "applied; --no-unscale reads the values as they are stored"
        )
    if scalings := scalings_of(scales, [offset] * len(scales)):
        source.description = own.with_metadata(scalings=scalings)
    return source
