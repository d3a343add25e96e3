"""The calibration that Gatan's DigitalMicrograph puts in private tags when it exports a TIFF."""

import math
from typing import Any

from voxwave.core.metadata import Scaling
from voxwave.core.units import Quantity, declared_spacing
from voxwave.io.views.declared import scalings_of

# For the columns, the rows and the planes, these hold the unit and the step.
_X_TAGS = (65003, 65009)
_Y_TAGS = (65004, 65010)
_STACK_TAGS = (65005, 65011)
# These hold the origin and the scale of the intensities.
_INTENSITY_TAGS = (65024, 65025)


def spacings(page: Any) -> dict[str, Quantity | None]:
    """Return None for an axis in other units, such as the 1/nm of a diffraction pattern."""
    unit, step = map(page.tags.valueof, _X_TAGS)
    # Other programs use the same numbers for values of other types.
    if not (isinstance(unit, str) and isinstance(step, float)):
        return {}
    return {
        "x": _step(page, _X_TAGS, "length"),
        "y": _step(page, _Y_TAGS, "length"),
        "z": _step(page, _STACK_TAGS, "length"),
        "t": _step(page, _STACK_TAGS, "time"),
    }


def stack_letter(page: Any) -> str | None:
    """Return Z or T, if the unit of the planes' step tells which axis they lie along."""
    found = spacings(page)
    return next((name.upper() for name in "zt" if found.get(name)), None)


def calibration(page: Any) -> tuple[Scaling, ...] | None:
    """Return the scale of the intensities, or None if it cannot be applied."""
    origin, scale = map(page.tags.valueof, _INTENSITY_TAGS)
    if not (isinstance(origin, float) and isinstance(scale, float)):
        return ()
    # Programs disagree on whether the origin is subtracted before scaling, or added after it.
    if origin or not scale or not math.isfinite(scale):
        return None
    return scalings_of([scale], [0.0])


def _step(page: Any, tags: tuple[int, int], measures: str) -> Quantity | None:
    unit, step = map(page.tags.valueof, tags)
    # It keeps steps as float32, so further digits mean nothing.
    return declared_spacing(f"{abs(step):.7g}", unit, measures) if isinstance(step, float) else None
