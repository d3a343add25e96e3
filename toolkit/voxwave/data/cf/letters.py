"""The letters of axes that a file names."""

import re
from collections.abc import Sequence
from dataclasses import replace

from voxwave.core.axes import UNLABELLED
from voxwave.core.columns import Column
from voxwave.core.coordinates import Axis
from voxwave.core.units import Quantity

_NAMES = {
    "T": "t|times?|valid_time",
    "C": "c|channels?|band",
    "S": "s|rgb",
    "Z": "z|depth|height|altitude|level|lev|plev|pressure_level|bottom_top",
    "Y": "y|r?lat|(grid_)?latitude|projection_y_coordinate|northing|south_north|rows?|n[yj]|j",
    "X": "x|r?lon|(grid_)?longitude|projection_x_coordinate|easting|west_east|col(umn)?s?|n[xi]|i",
}
_UNITS = {"T": ".* since .*", "Y": "degrees?_?n(orth)?", "X": "degrees?_?e(ast)?"}
# Programs make these up for axes that have no name.
_MADE_UP = re.compile(r"|((phony_)?dim_?|axis_?|[qi])\d+|q")
# These are the letters that mean nothing else.
_FREE = "ABDEFGHJKLMNOPRUVW"


def letter_of(name: str) -> str:
    """Return the letter that a name stands for, or that of an unlabelled axis."""
    found = (letter for letter, known in _NAMES.items() if re.fullmatch(known, name.lower()))
    return next(found, UNLABELLED)


def with_letters(axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """Return the axes with letters, from their names and coordinates where they have none yet."""
    wanted = [_own_letter(axis) for axis in axes]
    letters = [UNLABELLED] * len(axes)
    # Where two could have a letter, as a start and a valid time could, the usual name has it.
    for place in sorted(range(len(axes)), key=lambda at: letter_of(axes[at].name) != wanted[at]):
        if wanted[place] not in letters:
            letters[place] = wanted[place]
    is_beside_space = bool(set(letters) & set("ZYX"))
    is_beside_time = "T" in letters and len(axes) == 2
    for place, axis in enumerate(axes):
        if letters[place] != UNLABELLED or _MADE_UP.fullmatch(axis.name.lower()):
            continue
        if _measures_length(axis):
            continue
        if is_beside_space or is_beside_time or (_holds_text(axis) and len(axes) > 1):
            free = (one for one in axis.name.upper() + _FREE if one in _FREE)
            letters[place] = next((one for one in free if one not in letters), UNLABELLED)
    return tuple(replace(axis, letter=letter) for axis, letter in zip(axes, letters, strict=True))


def _own_letter(axis: Axis) -> str:
    own = axis.coordinate
    attributes = dict(own.attributes) if isinstance(own, Column) else {}
    units = str(attributes.get("units", "")).lower()
    is_dates = isinstance(own, Column) and own.values.dtype.kind == "M"
    candidates = [
        axis.letter,
        letter_of(str(attributes.get("axis", ""))),
        *(letter for letter, known in _UNITS.items() if re.fullmatch(known, units)),
        letter_of(axis.name),
        letter_of(str(attributes.get("standard_name", ""))),
        "T" if is_dates else UNLABELLED,
        "Z" if "positive" in attributes else UNLABELLED,
    ]
    return next((letter for letter in candidates if letter != UNLABELLED), UNLABELLED)


def _measures_length(axis: Axis) -> bool:
    """Return whether it is an axis of space. Wavelengths are lengths too, but no places."""
    own = axis.coordinate
    is_length = own is not None and Quantity(1, own.unit).measures == "length"
    return is_length and not re.search("wave|lambda|wv?l", axis.name.lower())


def _holds_text(axis: Axis) -> bool:
    return isinstance(axis.coordinate, Column) and axis.coordinate.values.dtype.kind == "U"
