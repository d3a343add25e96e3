"""What a convention on top of HDF5 says of a file."""

import re
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.coordinates import Coordinate
from voxwave.core.metadata import Metadata
from voxwave.io.contract import Reading, Source
from voxwave.io.formats.hdf5 import tree


class OpenFile:
    """An HDF5 file, whose objects are listed only once, and only if that is needed."""

    def __init__(self, root: Any, reading: Reading) -> None:
        self.root = root
        self.reading = reading

    @cached_property
    def nodes(self) -> dict[str, Any]:
        return dict(tree.walk(self.root))

    def find(self, path: str) -> Any:
        return tree.find(self.root, path)

    def numbered(self, path: str, pattern: str) -> list[str]:
        """Return the names in a group that match, ordered by the number that ``pattern`` finds."""
        group = self.find(path)
        names = tree.names_in(group) if isinstance(group, tree.library().Group) else ()
        matches = filter(None, (re.fullmatch(pattern, name) for name in names))
        return [match[0] for match in sorted(matches, key=lambda match: int(match[1] or 0))]


class Recording(NamedTuple):
    """An array that a file is meant to hold, which may lie in several datasets."""

    #: For each time, the path of each channel's dataset.
    paths: list[list[str]]
    #: Whether it may be read without ``--select``, as a coarser level may not.
    is_main: bool = True
    times: Coordinate | None = None
    #: It says what the channels are.
    metadata: Metadata | None = None


class Convention(NamedTuple):
    #: It returns them by their keys for ``--select``, and none if the file is of another kind.
    recordings: Callable[[OpenFile], dict[str, Recording]]
    #: It returns the source of the dataset at a path, as the convention means it.
    interpret: Callable[[OpenFile, str, Source], Source]
    #: Whether the other datasets hold data too, and so are listed.
    lists_other_datasets: bool


def text(node: Any, name: str) -> str:
    """Return an attribute as text, which is empty if there is none."""
    value = tree.attribute(node, name)
    if isinstance(value, np.ndarray) and value.dtype == "S1":  # as Imaris stores all of them
        value = value.tobytes().partition(b"\0")[0].decode(errors="replace")
    elif isinstance(value, np.ndarray) and value.size == 1:
        value = value.ravel()[0]
    return "" if value is None else str(value).strip()


def number(node: Any, name: str, otherwise: float = np.nan) -> float:
    """Return an attribute as a number, or NaN if it is something else.

    It goes through text, so that 1e-6 in float32 is 1e-6, and not 9.99999997e-7.
    """
    with suppress(ValueError):
        return float(text(node, name) or otherwise)
    return np.nan
