"""What a store holds, counting an array with its coordinates or its levels as one."""

import os
import re
from collections.abc import Iterator

from voxwave.data.cf.variables import PLACING_ATTRIBUTES
from voxwave.io.formats.zarr.nodes import DOCUMENTS, Node, read_node

_CHUNK_KEY = re.compile(r"c|(c\.)?\d+(\.\d+)*")


def list_contents(path: str) -> list[str]:
    """Return the store's arrays and images, and any other files that were put into it."""
    root = read_node(path)
    layout = ["a plate"] if root and "plate" in root.ome else []
    found = dict(_walk(path, ""))
    parts = {part for name, node in found.items() if node for part in _parts(name, node)}
    return [*layout, *(name or "an array" for name in found if name not in parts)]


def _walk(folder: str, name: str) -> Iterator[tuple[str, Node | None]]:
    """Yield each array and image with its node, and each foreign file without one."""
    node = read_node(folder)
    is_array = node is not None and node.is_array
    if node and (is_array or node.levels):
        yield name, node
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        is_document = entry.name in DOCUMENTS or entry.name.startswith(".")
        if is_document or (is_array and _CHUNK_KEY.fullmatch(entry.name)):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(entry.path, os.path.join(name, entry.name))
        else:
            yield os.path.join(name, entry.name), None


def _parts(name: str, node: Node) -> set[str]:
    """Return the names of the arrays that belong to this one."""
    if node.levels:
        return {os.path.normpath(os.path.join(name, level)) for level in node.levels}
    named = [str(one) for one in node.dimensions or ()]
    for key in PLACING_ATTRIBUTES:
        named += str(node.attributes.get(key, "")).split()
    return {os.path.join(os.path.dirname(name), one) for one in named} - {name}
