"""The colours of a figure, as tables with a row of red, green and blue for each of 256 levels."""

import re

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import ParameterError, load_extra
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata

_NAMED = {
    "red": "ff0000",
    "green": "00ff00",
    "blue": "0000ff",
    "cyan": "00ffff",
    "magenta": "ff00ff",
    "yellow": "ffff00",
    "orange": "ff8000",
    "white": "ffffff",
    "gray": "ffffff",
    "grey": "ffffff",
    "black": "000000",
    "none": "000000",
}
#: For channels whose file gives no colours. Most people can tell the first two apart.
_USUAL = ("green", "magenta", "blue", "cyan", "yellow", "red", "orange")
_MIN_IS_WHITE = 0
_MIN_IS_BLACK = 1
_CMYK = 5
# Steps of this part of the colour wheel keep neighbouring labels far apart.
_GOLDEN = 0.6180339887498949


def color_table(name: str) -> HostArray:
    """Return the ramp from black to a colour, or one of matplotlib's colour maps."""
    key = name.strip().lower()
    if digits := re.fullmatch("#?([0-9a-f]{6})", _NAMED.get(key, key)):
        end = np.frombuffer(bytes.fromhex(digits[1]), np.uint8)
        return _rounded(np.outer(np.arange(256) / 255, end))
    maps = load_extra("plot", f"{name!r} is no plain colour, and a colour map").colormaps
    for known in maps:
        if known.lower() == key:
            return _rounded(maps[known](np.linspace(0, 1, 256))[:, :3] * 255)
    raise ParameterError(
        f"--colors takes {', '.join(_NAMED)}, a code such as #ff8000, or a colour map such as "
        f"viridis; not {name!r}"
    )


def _rounded(table: HostArray) -> HostArray:
    return table.round().astype(np.uint8)


def is_rgb(plane: Description) -> bool:
    """Whether the last axis of a plane holds red, green and blue, and perhaps alpha."""
    return (
        plane.shape[2:] in ((3,), (4,))
        and plane.axes[2] != "C"
        and plane.metadata.photometric not in (_MIN_IS_WHITE, _MIN_IS_BLACK, _CMYK)
    )


def own_tables(plane: Description, count: int) -> list[HostArray]:
    """Return a table for each channel: the file's own where they differ, or else the usual ones."""
    if is_rgb(plane):
        return [color_table(name) for name in ("red", "green", "blue")]
    return channel_tables(plane.metadata, count)


def channel_tables(metadata: Metadata, count: int) -> list[HostArray]:
    """Return the tables of channels that are not the parts of a colour."""
    if len(set(metadata.channel_luts)) == len(metadata.channel_luts) == count:
        return [np.frombuffer(one, np.uint8).reshape(3, 256).T for one in metadata.channel_luts]
    if count == 1:
        grey = color_table("gray")
        return [grey[::-1] if metadata.photometric == _MIN_IS_WHITE else grey]
    if count > len(_USUAL) or metadata.photometric == _CMYK:
        raise ParameterError(
            f"there are no usual colours for these {count} channels; give --colors with one for "
            "each, or take some with --slice"
        )
    return [color_table(name) for name in _USUAL[:count]]


def label_colors(labels: HostArray) -> HostArray:
    """Return a colour from 0 to 1 for each label, and black for the background."""
    labels = np.nan_to_num(labels).astype(np.float64)[..., None]
    sixths = (labels * _GOLDEN % 1 * 6 + (5, 3, 1)) % 6
    saturation = 0.55 + 0.2 * (labels % 3)
    colors: HostArray = 1 - saturation * np.minimum(sixths, 4 - sixths).clip(0, 1)
    return np.where(labels == 0, 0, colors)
