"""Tables whose columns are in the unit of the input's spacing."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from voxwave.core.columns import Column, Columns
from voxwave.core.description import Description


class Position(NamedTuple):
    """A column whose name ends in its unit, such as ``centroid_y_um``."""

    stem: str
    unit: str

    @property
    def name(self) -> str:
        return f"{self.stem}_{self.unit}"


class SizeUnit(NamedTuple):
    """The unit of the column ``size``: a power of a unit, or samples if that is empty."""

    unit: str = ""
    power: int = 1

    def __str__(self) -> str:
        if not self.unit:
            return "samples"
        return self.unit if self.power == 1 else f"{self.unit}^{self.power}"


@dataclass(frozen=True, eq=False)
class Measurements(Columns):
    """It says which series have such a unit, so that the tables of a batch can agree on one."""

    positions: tuple[Position, ...] = ()
    size_unit: SizeUnit | None = None
    #: For a spectrum: what its frequencies count cycles in. It is empty for samples.
    cycles_in: str | None = None


def with_rows(table: Description, shape: tuple[int, ...]) -> Description:
    """Return the description once its rows are counted. Sizes get a last column ``unit``."""
    columns = table.metadata.table
    if isinstance(columns, Measurements) and columns.size_unit is not None:
        units = np.broadcast_to(np.array(str(columns.size_unit)), shape[:1])
        columns = replace(columns, text=(Column("unit", units, place=shape[1]),))
    return replace(table, shape=shape, metadata=replace(table.metadata, table=columns))
