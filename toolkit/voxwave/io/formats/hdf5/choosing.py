"""Choosing the dataset of an HDF5 file that is meant, and opening it with what it declares."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from voxwave.core.errors import FormatError
from voxwave.core.regions import format_shape
from voxwave.data.cf.variables import PLACING_ATTRIBUTES
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.compound import with_declared_fields
from voxwave.io.formats.hdf5.conventions.contract import Convention, OpenFile, Recording
from voxwave.io.formats.hdf5.conventions.table import CONVENTIONS
from voxwave.io.formats.hdf5.dimensions import described, is_only_a_dimension, is_resaved, record_in
from voxwave.io.formats.hdf5.fills import default_fill, undeclared_fill
from voxwave.io.formats.hdf5.joined import joined
from voxwave.io.formats.hdf5.reader import DatasetSource, is_array
from voxwave.io.formats.shared.conventions import NAMES, with_conventions
from voxwave.io.read_options import ReadOptions


def open_hdf5(reading: Reading, file_format: Format) -> Source:
    select = reading.options.select and reading.options.select.strip("/")
    with tree.damage_as_errors(), ExitStack() as cleanup:
        file = OpenFile(cleanup.enter_context(tree.open_file(reading)), reading)
        convention, recordings = _convention_of(file)
        open_dataset = partial(_open_dataset, file, convention, file_format)
        nodes = {}
        if convention is None or convention.lists_other_datasets:
            nodes = _arrays(file)
        if select and select not in recordings and is_array(file.find(select)):
            nodes[select] = file.find(select)
        contents = {key: _recording_summary(file, one) for key, one in recordings.items()}
        contents |= {path: _summary(node) for path, node in nodes.items()}
        main = [key for key, one in recordings.items() if one.is_main]
        key = choose_array(select, contents, main or _likely(nodes))
        source = joined(recordings.get(key) or Recording([[key]]), open_dataset)
        if len(contents) > 1:
            source.contents = contents
            source.selected = key
        cleanup.pop_all()
    return source


def _convention_of(file: OpenFile) -> tuple[Convention | None, dict[str, Recording]]:
    for convention in CONVENTIONS:
        if recordings := convention.recordings(file):
            return convention, recordings
    return None, {}


def _arrays(file: OpenFile) -> dict[str, Any]:
    """Return the datasets that can be read, and the links to other files, by their paths."""
    link = tree.library().ExternalLink
    return {
        path: node
        for path, node in file.nodes.items()
        if isinstance(node, link) or (is_array(node) and not is_only_a_dimension(node))
    }


def _open_dataset(
    file: OpenFile, convention: Convention | None, file_format: Format, path: str
) -> Source:
    with tree.damage_as_errors():
        dataset = file.find(path)
        if not is_array(dataset):
            raise FormatError(f"{path} is missing, or is no array of numbers")
        source: Source = DatasetSource(file.reading, dataset, file_format)
        if dataset.dtype.names:
            return _with_declared_values(source, dataset, file.reading.options)
        source.description = described(source.description, dataset)
        source = _with_declared_values(source, dataset, file.reading.options)
        return convention.interpret(file, path, source) if convention else source


def _with_declared_values(source: Source, dataset: Any, options: ReadOptions) -> Source:
    given = {name: one for name in NAMES if (one := tree.attribute(dataset, name)) is not None}
    dtype = source.description.dtype
    own_fill = _own_fill(dataset)
    if dtype.names:
        return with_declared_fields(source, given, own_fill, options.unscale)
    if record_in(dataset).get("spare_fill") and not is_resaved(dataset):
        given.pop("_FillValue", None)
    fill = None
    if dtype.kind in "iuf" and own_fill == default_fill(dtype):
        fill = undeclared_fill(source, given, options.is_stacked)
    return with_conventions(source, given, fill, options.unscale)


def _own_fill(dataset: Any) -> Any:
    """Return what unwritten samples hold. h5py raises where a file leaves that undefined."""
    is_undefined = not dataset.id.get_create_plist().fill_value_defined()
    if is_undefined or dataset.dtype.shape:
        return np.zeros((), dataset.dtype.base)[()]
    return dataset.fillvalue


def _summary(node: Any) -> str:
    if hasattr(node, "filename"):
        return f"a link to {node.filename}"
    kind = "records" if node.dtype.names else node.dtype.base.name
    return f"{format_shape(node.shape + node.dtype.shape)} {kind}"


def _recording_summary(file: OpenFile, recording: Recording) -> str:
    first = tree.find_within(file.root, recording.paths[0][0])
    if not is_array(first):
        return "not in this file"
    count = sum(map(len, recording.paths))
    return _summary(first) if count == 1 else f"{count} volumes stored as {_summary(first)}"


def _likely(nodes: dict[str, Any]) -> list[str]:
    """Return the paths that are neither settings nor positions, or all if there are no others."""
    datasets = {path: node for path, node in nodes.items() if not hasattr(node, "filename")}
    helpers = {
        name
        for node in datasets.values()
        for key in PLACING_ATTRIBUTES
        for name in str(tree.attribute(node, key)).replace(":", " ").split()
    }
    minor = {
        path
        for path, node in datasets.items()
        if node.size == 1
        or node.dtype.kind == "S"
        or node.is_scale
        or path.split("/")[-1] in helpers
    }
    return [path for path in nodes if path not in minor] or list(nodes)
