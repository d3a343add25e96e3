"""The numbers of the TIFF tags and values that voxwave reads and writes itself."""

import math
from typing import Any

ORIENTATION = 274
X_RESOLUTION = 282
Y_RESOLUTION = 283
RESOLUTION_UNIT = 296
MICROMANAGER = 51123
GDAL_METADATA = 42112
GDAL_NODATA = 42113
#: Our own, from the range that TIFF leaves to private use.
RECORD = 65111

#: Each field of a Placement: its tag, and its type in tifffile's notation.
GEOTIFF = {
    "pixel_scale": (33550, "d"),
    "tiepoints": (33922, "d"),
    "transformation": (34264, "d"),
    "keys": (34735, "H"),
    "double_params": (34736, "d"),
    "ascii_params": (34737, "s"),
}

MIN_IS_WHITE = 0
MIN_IS_BLACK = 1
RGB = 2
PALETTE = 3
CMYK = 5
YCBCR = 6
CIELAB = 8


def pixel_size(keyframe: Any, tag: int) -> float:
    """Return the size of a pixel in resolution units, or NaN where the file gives none."""
    try:
        pixels, units = keyframe.tags.valueof(tag)[:2]
        return float(units / pixels)
    except (TypeError, ValueError, ZeroDivisionError):
        return math.nan
