"""BigDataViewer: a volume for each time, setup and level, with its spacing in an XML file."""

import os
import re
from contextlib import suppress
from dataclasses import replace

import numpy as np

from voxwave.core.coordinates import Axis, Grid
from voxwave.core.units import declared_spacing
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.conventions.contract import OpenFile, Recording, text
from voxwave.io.views.declared import Retyped

_VOLUME = re.compile(r"t\d+/(s(\d+))/(\d+)/cells")


def recordings(file: OpenFile) -> dict[str, Recording]:
    """Return each setup by itself, since it may be a tile or an angle as well as a channel."""
    found = {}
    times = file.numbered("", r"t(\d{5,})")
    for setup in file.numbered("", r"s(\d{2,})") if times else ():
        if file.find(f"{setup}/resolutions") is None:
            continue
        views = [f"{time}/{setup}" for time in times if setup in file.numbered(time, r"s(\d+)")]
        for level in file.numbered(views[0], r"(\d+)") if views else ():
            paths = [[f"{view}/{level}/cells"] for view in views]
            found[setup if level == "0" else f"{setup}/{level}"] = Recording(paths, level == "0")
    return found


def interpret(file: OpenFile, path: str, source: Source) -> Source:
    match = _VOLUME.fullmatch(path)
    if not match or len(source.description.shape) != 3:
        return source
    # Java has no unsigned integers. Only newer files name the type that they mean.
    stored = source.description.dtype
    meant = text(file.find(match[1]), "dataType") or ("uint16" if stored == np.int16 else "")
    if stored.kind == "i" and meant == f"u{stored.name}":
        source = Retyped(source, np.dtype(meant), 0)
    grids = _grids(file, match[1], int(match[3]))
    own = source.description.with_metadata(name="")
    source.description = replace(own, dimensions=tuple(map(Axis, "ZYX", grids)))
    return source


def _grids(file: OpenFile, setup: str, level: int) -> list[Grid | None]:
    """Return those of z, y and x, from the XML file of the same name, where there is one."""
    path = os.path.splitext(file.reading.path or "")[0] + ".xml"
    if not file.reading.path or not os.path.isfile(path):
        return [None] * 3
    from xml.etree import ElementTree

    with suppress(OSError, ElementTree.ParseError, ValueError, LookupError, AttributeError):
        view = f".//ViewSetup[id='{int(setup[1:])}']/voxelSize"
        document = ElementTree.parse(path)
        unit = document.findtext(f"{view}/unit")
        x, y, z = map(float, document.findtext(f"{view}/size", "").split())
        table = file.find(f"{setup}/resolutions")
        tree.require_own_storage(table)
        factors = tree.read_box(table, (range(level, level + 1), range(3)))[0]
        sizes = np.multiply((x, y, z), factors)[::-1]
        return [Grid.of(declared_spacing(size, unit, "length")) for size in sizes]
    return [None] * 3
