"""Choosing the dataset of an HDF5 file that is meant, and opening it with what it declares."""

from contextlib import ExitStack
from typing import Any

from voxwave.core.regions import format_shape
from voxwave.data.cf.variables import PLACING_ATTRIBUTES
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.formats.hdf5 import tree
from voxwave.io.formats.hdf5.compound import with_declared_fields
from voxwave.io.formats.hdf5.dimensions import described, is_only_a_dimension, is_resaved, record_in
from voxwave.io.formats.hdf5.fills import default_fill, may_hold
from voxwave.io.formats.hdf5.reader import DatasetSource, is_array
from voxwave.io.formats.shared.conventions import NAMES, is_unsigned, with_conventions
from voxwave.io.read_options import ReadOptions


def open_hdf5(reading: Reading, file_format: Format) -> Source:
    h5py = tree.library()
    with tree.damage_as_errors(), ExitStack() as cleanup:
        file = cleanup.enter_context(tree.open_file(reading))
        nodes = {
            path: node
            for path, node in tree.walk(file)
            if isinstance(node, h5py.ExternalLink)
            or (is_array(node) and not is_only_a_dimension(node))
        }
        select = reading.options.select
        if select is not None:
            select = select.strip("/")
            named = tree.find(file, select)
            if is_array(named):
                nodes[select] = named
        contents = {path: _summary(node) for path, node in nodes.items()}
        key = choose_array(select, contents, _likely(nodes))
        dataset = tree.find(file, key)
        source = DatasetSource(reading, dataset, file_format)
        if not dataset.dtype.names:
            source.description = described(source.description, dataset)
        found = _with_declared_values(source, dataset, reading.options)
        if len(contents) > 1:
            found.contents = contents
            found.selected = key
        cleanup.pop_all()
    return found


def _with_declared_values(source: Source, dataset: Any, options: ReadOptions) -> Source:
    given = {name: one for name in NAMES if (one := tree.attribute(dataset, name)) is not None}
    dtype = source.description.dtype
    if dtype.names:
        return with_declared_fields(source, given, dataset.fillvalue, options.unscale)
    if record_in(dataset).get("spare_fill") and not is_resaved(dataset):
        given.pop("_FillValue", None)
    fill = default_fill(dtype)
    is_filled = (
        fill is not None
        and "_FillValue" not in given
        and not is_unsigned(given)  # The fill would lie amid the values.
        and dataset.fillvalue == fill
        and (options.is_stacked or may_hold(source, fill))
    )
    return with_conventions(source, given, fill if is_filled else None, options.unscale)


def _summary(node: Any) -> str:
    if hasattr(node, "filename"):
        return f"a link to {node.filename}"
    return f"{format_shape(node.shape)} {'records' if node.dtype.names else node.dtype.name}"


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
