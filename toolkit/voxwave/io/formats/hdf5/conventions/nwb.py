"""Neurodata Without Borders: a series is a group with ``data``, and its times beside that."""

import math
import posixpath
from dataclasses import replace
from functools import partial
from typing import Any

from voxwave.core.coordinates import Axis, Grid
from voxwave.core.units import declared_spacing
from voxwave.data.cf.reading import with_meaning
from voxwave.data.cf.variables import StoredVariable
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.conventions.contract import OpenFile, Recording, number, text
from voxwave.io.formats.hdf5.conventions.numbers import listed_numbers, with_scale
from voxwave.io.formats.hdf5.reader import is_array

_IMAGES = ("ImageSeries", "ImageMaskSeries", "OnePhotonSeries", "TwoPhotonSeries", "OpticalSeries")
_DATA_GROUPS = ("acquisition/", "analysis/", "processing/", "stimulus/", "units/")
# After time and channels, there may be bands or the samples of a spike.
_SERIES_AXES = "TCABDEFG"


def recordings(file: OpenFile) -> dict[str, Recording]:
    if "nwb_version" not in file.root.attrs and "nwb_version" not in file.root:
        return {}
    series = dict.fromkeys(path for path, node in file.nodes.items() if _is_series(node))
    paths = [f"{path}/data" for path in series]
    # Images, spike times and tables are data too, so a series beside them is not taken unasked.
    paths += [
        path
        for path, node in file.nodes.items()
        if path.startswith(_DATA_GROUPS) and posixpath.dirname(path) not in series
        if is_array(node) and node.dtype.kind != "S" and node.size > 1
    ]
    return {path: Recording([[path]]) for path in paths}


def interpret(file: OpenFile, path: str, source: Source) -> Source:
    folder, name = posixpath.split(path)
    series = file.find(folder)
    own = source.description
    if name != "data" or not _is_series(series) or not 0 < len(own.shape) <= len(_SERIES_AXES):
        return source
    data = file.find(path)
    time = Axis("T", _grid(file, folder), "time")
    axes = (time, *_other_axes(file, folder, len(own.shape)))
    unit = text(data, "unit")
    attributes = {} if unit.lower() in ("", "unknown", "n.a.", "n/a") else {"units": unit}
    lookup = partial(_timestamps, file, folder)
    named = replace(own, dimensions=axes)
    source.description = with_meaning(named, posixpath.basename(folder), attributes, lookup)
    gains = listed_numbers(file, f"{folder}/channel_conversion") or [1.0]
    scales = [number(data, "conversion", 1.0) * gain for gain in gains]
    return with_scale(file, source, scales, number(data, "offset", 0.0), "conversion or offset")


def _is_series(node: Any) -> bool:
    if not isinstance(node, tree.library().Group):
        return False
    names = set(node)
    return "data" in names and bool(names & {"starting_time", "timestamps"})


def _other_axes(file: OpenFile, folder: str, rank: int) -> list[Axis]:
    kind = text(file.find(folder), "neurodata_type")
    if kind not in _IMAGES or rank not in (3, 4):
        return [Axis(letter) for letter in _SERIES_AXES[1:rank]]
    letters = "XYS" if kind == "OpticalSeries" else "XYZ"
    path = f"{folder}/imaging_plane/grid_spacing"
    unit = text(file.find(path), "unit") or "m"
    grids = [Grid.of(declared_spacing(size, unit, "length")) for size in listed_numbers(file, path)]
    grids += [None] * 3
    return list(map(Axis, letters[: rank - 1], grids))


def _grid(file: OpenFile, folder: str) -> Grid | None:
    path = f"{folder}/starting_time"
    rate = number(file.find(path), "rate")
    if not 0 < rate < math.inf:
        return None
    start = (listed_numbers(file, path) or [0.0])[0]
    return Grid(1 / rate, "s", start if math.isfinite(start) else 0.0)


def _timestamps(file: OpenFile, folder: str, name: str) -> StoredVariable | None:
    node = file.find(f"{folder}/timestamps")
    if not is_array(node) or node.ndim != 1:
        return None
    tree.require_own_storage(node)
    return StoredVariable(name, (name,), {"units": "s"}, node.shape, partial(tree.read_box, node))
