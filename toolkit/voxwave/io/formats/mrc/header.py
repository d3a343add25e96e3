"""What an MRC header says of the grid. Its fields are mrcfile's."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.coordinates import STAGE, Grid
from voxwave.core.units import declared_spacing
from voxwave.io.formats.shared.instruments import load_library

HEADER_BYTES = 1024
#: The space groups that stand for a stack of images, one volume, and a stack of volumes.
IMAGES = 0
VOLUME = 1
VOLUMES = 401
#: The fields that give the axis of sections, rows and columns, and the index of their first.
AXIS_FIELDS = ("maps", "mapr", "mapc")
START_FIELDS = ("nzstart", "nystart", "nxstart")


class MrcExtras(NamedTuple):
    """What an MRC file hands on to the MRC file of its result, as ``Metadata.extras``."""

    header: bytes
    #: A crystal's symmetry operators, as text.
    symmetry: bytes


def parse_header(data: bytes) -> Any:
    """Return it in the byte order in which it makes sense, since old files do not say theirs."""
    fields = load_library("mrcfile.dtypes", "MRC").HEADER_DTYPE
    orders = (np.frombuffer(data, fields.newbyteorder(order), 1)[0] for order in "<>")
    return min(orders, key=lambda one: [abs(int(one[f])) for f in ("mode", "mapc", "nx")])


def letters_of(header: Any) -> str:
    """Return the axes of sections, rows and columns."""
    numbers = [int(header[field]) for field in AXIS_FIELDS]
    return "".join("XYZ"[n - 1] for n in numbers) if sorted(numbers) == [1, 2, 3] else "ZYX"


def grids_of(header: Any) -> dict[str, Grid]:
    """Return those of the axes that have a voxel size. An origin overrules the first indices."""
    origin = {letter: _decimal(header["origin"][letter.lower()]) for letter in "XYZ"}
    has_origin = any(origin.values()) and all(map(math.isfinite, origin.values()))
    is_placed = has_origin or header["ispg"] != IMAGES or any(header[f] for f in START_FIELDS)
    grids = {}
    for letter, field in zip(letters_of(header), START_FIELDS, strict=True):
        intervals = int(header[f"m{letter.lower()}"])
        size = _decimal(header["cella"][letter.lower()]) / intervals if intervals > 0 else 0
        if step := declared_spacing(f"{size:.7g}", "angstrom", "length"):
            start = origin[letter] if has_origin else int(header[field]) * step.value
            grids[letter] = Grid(step.value, step.unit, start, STAGE if is_placed else None)
    return grids


def _decimal(value: np.float32) -> float:
    """Return the number that was most likely rounded to it."""
    return float(str(value))
