"""The axes of a Hamamatsu streak image, which are mostly time and wavelength."""

from contextlib import suppress
from typing import Any

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.coordinates import Coordinate, Grid
from voxwave.core.units import Quantity, parse_spacing

_LINEAR = 1
_TABLE = 2


def spacings(tiff: Any, page: Any) -> dict[str, Quantity | None]:
    """Return the step of each axis that is linear."""
    fields = tiff.streak_metadata["Scaling"]
    found: dict[str, Quantity | None] = {"x": None, "y": None}
    for name in "XY":
        if fields.get(f"Scaling{name}Type") == _LINEAR:
            found[name.lower()] = _step(fields.get(f"Scaling{name}Scale"), fields, name)
    return found


def coordinates(tiff: Any, page: Any) -> dict[str, Coordinate]:
    """Return the positions along each axis for which the file has a table."""
    fields = (tiff.streak_metadata or {}).get("Scaling", {})
    found: dict[str, Coordinate] = {}
    for name, length in ("X", page.imagewidth), ("Y", page.imagelength):
        table = np.asarray(fields.get(f"Scaling{name}Scaling", ()), np.float64)
        is_usable = len(table) == length > 1 and np.isfinite(table).all()
        if fields.get(f"Scaling{name}Type") != _TABLE or not is_usable:
            continue
        indices = np.arange(length)
        slope, start = np.polyfit(indices, table, 1)
        step = _step(f"{abs(slope):.7g}", fields, name)
        if step is None:
            continue
        rounding = 2 * np.finfo(np.float32).eps * np.abs(table).max()
        if np.abs(table - start - slope * indices).max() <= rounding:
            signed_step = step.value if slope > 0 else -step.value
            found[name.lower()] = Grid(signed_step, step.unit, float(table[0]))
        else:  # A sweep is never quite even.
            found[name.lower()] = Column("", table, unit=step.unit)
    return found


def _step(size: Any, fields: dict[str, Any], name: str) -> Quantity | None:
    """Return a size in an axis's unit, unless it has none that voxwave knows."""
    if unit := fields.get(f"Scaling{name}Unit"):
        with suppress(TypeError, ValueError):
            return parse_spacing(Quantity(abs(float(size)), str(unit)))
    return None
