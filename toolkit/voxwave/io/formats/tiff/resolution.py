"""The spacing in TIFF's own resolution tags, unless they describe a screen or a printer."""

import math
from typing import Any

from voxwave.core.units import Quantity, declared_spacing
from voxwave.io.formats.tiff import tags

_INCH = 2
_CENTIMETRE = 3
_MICRONS_IN_UNIT = {_INCH: 25400, _CENTIMETRE: 10000, 4: 1000, 5: 1}
#: What programs write when they know no resolution, whatever the unit.
_PLACEHOLDERS = (1, 72, 96, 72 / 2.54, 96 / 2.54)
#: Screens have any whole number of dots an inch, up to about this.
_FINEST_SCREEN = 1200
#: Its multiples are detectors' pixels of a round size: 254 dots an inch are 100 µm.
_ROUND_IN_MICRONS = 127
#: These are also recognised when a program has turned them into dots a centimetre or a metre.
_USUAL_DOTS_AN_INCH = (
    *(72, 75, 90, 96, 100, 110, 120, 144, 150, 180, 192, 200, 220, 240, 300, 350, 360, 400),
    *(600, 720, 1200, 1440, 2400, 2880, 4800, 5760, 9600),
)


def resolution_spacings(keyframe: Any) -> dict[str, Quantity | None]:
    unit = keyframe.tags.valueof(tags.RESOLUTION_UNIT, _INCH)
    spacings = {}
    for name, tag in ("x", tags.X_RESOLUTION), ("y", tags.Y_RESOLUTION):
        size = tags.pixel_size(keyframe, tag)
        if unit in _MICRONS_IN_UNIT and size > 0 and is_calibration(1 / size, unit):
            microns = size * _MICRONS_IN_UNIT[unit]
            spacings[name] = declared_spacing(f"{microns:.15g}", "um", "length")
    return spacings


def is_calibration(dots: float, unit: int = _INCH) -> bool:
    """Whether so many dots a resolution unit were measured, and are no program's default."""

    def is_among(value: float, usual: tuple[float, ...]) -> bool:
        return any(math.isclose(value, one, rel_tol=1e-3) for one in usual)

    dots_an_inch = dots * _MICRONS_IN_UNIT[_INCH] / _MICRONS_IN_UNIT[unit]
    is_whole = math.isclose(dots, round(dots), rel_tol=1e-6)
    if is_among(dots, _PLACEHOLDERS):
        return False
    if unit == _INCH and is_whole and dots <= _FINEST_SCREEN:
        return round(dots) % _ROUND_IN_MICRONS == 0
    # The finer printers' values are no default, and a microscope's may well lie close to one.
    if dots_an_inch > _FINEST_SCREEN + 1:
        return not any(abs(dots_an_inch - one) < 0.02 for one in _USUAL_DOTS_AN_INCH)
    return not is_among(dots_an_inch, _USUAL_DOTS_AN_INCH)
