"""Choosing the array of a store that is meant, and opening it with what it declares."""

import os

from voxwave.core.errors import FormatError
from voxwave.core.regions import (
    format_shape,
)
from voxwave.data.cf.variables import placing_names
from voxwave.io.cache import SegmentCache
from voxwave.io.contract import SeveralArrays, Source
from voxwave.io.formats.shared.conventions import with_conventions
from voxwave.io.formats.zarr.describing import record_in
from voxwave.io.formats.zarr.nodes import Node, read_node
from voxwave.io.formats.zarr.reader import ZarrSource, image_of


def open_store(
    path: str, select: str | None, cache: SegmentCache, unscale: bool | None = None
) -> Source:
    root = read_node(path)
    assert root
    contents = dict(root.datasets())
    if root.levels:
        contents = {level: root.child(level) for level in root.levels[:1]} | contents
    variables = _variables(contents)
    key: str | None
    if select is None and root.is_array:
        key = None
        node = root
    elif select is None and (root.levels or len(contents) == 1):
        key, node = next(iter(contents.items()))
    elif select is None and len(variables) == 1:
        key = variables[0]
        node = contents[key]
    elif select and (found := _selected(root, select, contents)):
        key, node = found
    elif contents:
        raise SeveralArrays(select, {key: _summary(node) for key, node in contents.items()})
    else:
        raise FormatError(f"the store holds no array {select or ''}".strip())
    source = ZarrSource(node.main_array(), cache)
    if len(contents) > 1:
        source.contents = {name: _summary(node) for name, node in contents.items()}
        source.selected = key
    array = node.main_array()
    image = image_of(array)[0]
    # In Zarr 2, xarray's _FillValue is the array's own.
    is_xarrays = array.document["zarr_format"] == 2 and array.dimensions
    is_others_image = image and not record_in(array, image)
    fill = array.document.get("fill_value") if is_xarrays and not is_others_image else None
    return with_conventions(source, array.attributes, fill, unscale)


def _variables(contents: dict[str, Node]) -> list[str]:
    """Return the arrays that do not merely say where the samples of another lie."""
    placing = {
        os.path.join(os.path.dirname(key), name)
        for key, node in contents.items()
        for name in placing_names(node.attributes)
    }
    # xarray keeps the positions on each axis as an array of that axis's name.
    return [
        key
        for key, node in contents.items()
        if key not in placing and node.dimensions != [os.path.basename(key)]
    ]


def _selected(root: Node, select: str, contents: dict[str, Node]) -> tuple[str, Node] | None:
    """Return the node that ``select`` names by its path, or else by the number of a level."""
    key = select.strip("/")
    if key not in contents and key.isdecimal() and int(key) < len(root.levels):
        key = root.levels[int(key)]
    node = None if ".." in key.split("/") else read_node(os.path.join(root.path, key))
    return (key, node) if node and (node.is_array or node.levels) else None


def _summary(node: Node) -> str:
    document = node.main_array().document
    shape = document.get("shape")
    dtype = document.get("data_type") or document.get("dtype")
    return f"{format_shape(shape) if isinstance(shape, list) else 'damaged'} {dtype}"
