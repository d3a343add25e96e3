"""The spacing that the positions along an axis give, as NetCDF and xarray store them."""

import re

import numpy as np

from voxwave.core.columns import Column
from voxwave.core.inputs import HostArray
from voxwave.core.units import Quantity, canonical_unit

#: Of a longer axis, only so many positions are read, and none is written.
MOST_POSITIONS = 2**22


def unit_of_positions(units: str) -> str | None:
    """Return our name for a unit, which may be one of latitude, of longitude or of dates."""
    if re.match("degree|.* since ", units):
        units = re.sub(r"(_?(north|east|[ne])$)| since .*", "", units)
    return canonical_unit(units)


def even_step(positions: HostArray, unit: str, is_single_precision: bool) -> Quantity | None:
    """Return the distance between the positions, or None if it varies."""
    column = Column("", positions.astype(np.float64))
    if not column.is_even or not column.mean_step:
        return None
    digits = 6 if is_single_precision else 12
    return Quantity(float(f"{abs(column.mean_step):.{digits}g}"), unit)
