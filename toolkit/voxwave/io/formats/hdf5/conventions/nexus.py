"""NeXus: a group of the class NXdata names its signal, and the fields that are its axes."""

import posixpath
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.axes import UNLABELLED
from voxwave.core.coordinates import Axis
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, Shape
from voxwave.core.units import canonical_unit, units_of
from voxwave.data.cf.reading import with_meaning
from voxwave.data.cf.variables import StoredVariable
from voxwave.io.contract import Source
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.conventions.contract import OpenFile, Recording, number, text
from voxwave.io.formats.hdf5.conventions.numbers import listed_numbers, with_scale
from voxwave.io.formats.hdf5.reader import is_array


def recordings(file: OpenFile) -> dict[str, Recording]:
    group_type = tree.library().Group
    groups = {path: one for path, one in file.nodes.items() if isinstance(one, group_type)}
    signals = [
        f"{path}/{name}"
        for path, group in groups.items()
        if text(group, "NX_class") == "NXdata" and (name := _signal(group))
    ]
    # The file may name its main entry, and that its main group.
    default = ""
    for _ in range(3):
        if name := text(file.find(default), "default"):
            default = posixpath.join(default, name).strip("/")
    main = {path for path in signals if path.startswith(f"{default}/")} or set(signals)
    return {path: Recording([[path]], path in main) for path in signals}


def interpret(file: OpenFile, path: str, source: Source) -> Source:
    folder, name = posixpath.split(path)
    group = file.find(folder)
    if text(group, "NX_class") != "NXdata":
        return source
    own = source.description
    fields = _fields(group)
    signal = _signal(group)
    # Errors and further signals lie on the same axes.
    if signal in fields and fields[signal].shape == own.shape:
        names = _axis_names(group, fields[signal], fields)
        axes = [Axis(_letter(one, fields.get(one)), name=one) for one in names]
        if len(axes) > 2 and not any(names[-2:]) and not {one.letter for one in axes} & set("YX"):
            axes[-2:] = Axis("Y"), Axis("X")  # These are a detector's.
        if any(names) and name not in names:
            lengths = dict(zip(names, own.shape, strict=True))
            lookup = partial(_positions, file, folder, fields, lengths)
            named = replace(own, dimensions=tuple(axes))
            source.description = with_meaning(named, name, _meaning(file.find(path)), lookup)
    prefixes = [f"{name}_", ""] if name == signal else [f"{name}_"]
    scale, offset = _scale(file, folder, prefixes)
    return with_scale(file, source, [scale], offset, "scaling_factor or offset")


def _fields(group: Any) -> dict[str, Any]:
    """Return the group's arrays, without those that lie in other files."""
    nodes = {name: tree.find_within(group, name) for name in tree.names_in(group)}
    return {name: node for name, node in nodes.items() if is_array(node)}


def _signal(group: Any) -> str:
    """Return the signal's name. Before 2014, an attribute of the field itself marked it."""
    if name := text(group, "signal"):
        return name if name in tree.names_in(group) else ""
    marked = (name for name, field in _fields(group).items() if number(field, "signal") == 1)
    return next(marked, "")


def _axis_names(group: Any, signal: Any, fields: dict[str, Any]) -> list[str]:
    """Return the name of the field along each axis, which is empty where there is none."""
    shape: Shape = signal.shape
    given = tree.attribute(group, "axes")
    if given is None:
        given = tree.attribute(signal, "axes")
    words = (
        one.decode(errors="replace") if isinstance(one, bytes) else str(one)
        for one in np.ravel(given)
    )
    listed = [name.strip() for word in words for name in re.split("[:,]", word.strip("[]"))]
    if given is None:
        marked = [name for name, field in fields.items() if "axis" in field.attrs]
        listed = sorted(marked, key=lambda name: number(fields[name], "primary") != 1)
    names = [""] * len(shape)
    for place, name in enumerate(listed):
        if name not in fields or fields[name].ndim != 1 or name in names:
            continue
        # A histogram lists the edges of its bins, which are one more.
        fitting = [axis for axis, n in enumerate(shape) if len(fields[name]) - n in (0, 1)]
        axis = number(group, f"{name}_indices", place)
        if given is None:  # Programs count the attribute axis from either end.
            axis = fitting[0] if len(fitting) == 1 else -1
        if axis in fitting and not names[int(axis)]:
            names[int(axis)] = name
    return names


def _letter(name: str, field: Any) -> str:
    """Return the letter in a name such as ``stage_x``, or T for a field of times."""
    if canonical_unit(text(field, "units")) in units_of("time"):
        return "T"
    match = re.search(r"(?:^|_|stage|sample)([xyz])(?:_|$)", name.lower())
    return match[1].upper() if match else UNLABELLED


def _meaning(field: Any) -> dict[str, Any]:
    return {key: value for key in ("units", "long_name") if (value := text(field, key))}


def _scale(file: OpenFile, folder: str, prefixes: list[str]) -> tuple[float, float]:
    """Return a field's scale and offset. NeXus adds its offset first, and then multiplies."""

    def first(key: str, otherwise: float) -> float:
        lists = (listed_numbers(file, f"{folder}/{prefix}{key}") for prefix in prefixes)
        # A longer list of that name is a motor's positions, or the like.
        return next((numbers[0] for numbers in lists if len(numbers) == 1), otherwise)

    scale = first("scaling_factor", 1.0)
    return scale, scale * first("offset", 0.0)


def _positions(
    file: OpenFile, folder: str, fields: dict[str, Any], lengths: dict[str, int], name: str
) -> StoredVariable:
    field = fields[name]
    tree.require_own_storage(field)

    def load(box: Box) -> HostArray:
        if len(field) == lengths[name] or field.dtype.kind not in "iuf":
            return tree.read_box(field, box)
        edges = tree.read_box(field, (range(box[0].start, box[0].stop + 1),)).astype(float)
        return np.asarray((edges[:-1] + edges[1:]) / 2)

    attributes = _meaning(field)
    scale, offset = _scale(file, folder, [f"{name}_"])
    if (scale, offset) != (1, 0):
        attributes |= {"scale_factor": scale, "add_offset": offset}
    return StoredVariable(name, (name,), attributes, (lengths[name],), load)
