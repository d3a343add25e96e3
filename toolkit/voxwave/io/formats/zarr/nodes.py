"""The folders of a store and their JSON, read without the zarr package."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from voxwave.core.errors import FormatError

DOCUMENTS = ("zarr.json", ".zarray", ".zgroup")
#: The keys that our arrays' documents start with. Programs that copy an array write another order.
FIRST_KEYS = ("node_type", "zarr_format", "shape")
_LONGEST_DOCUMENT = 2**26
# A plate holds rows, wells and fields.
_DEEPEST = 4


class Node(NamedTuple):
    path: str
    is_array: bool
    #: The array's or the group's own document, and the user's attributes.
    document: dict[str, Any]
    attributes: dict[str, Any]

    @property
    def ome(self) -> dict[str, Any]:
        """Return OME-Zarr's attributes, which have a key of their own from version 0.5 on."""
        nested = self.attributes.get("ome")
        return nested if isinstance(nested, dict) else self.attributes

    @property
    def dimensions(self) -> Any:
        """Return the names of an array's axes, as the store gives them."""
        return self.document.get("dimension_names") or self.attributes.get("_ARRAY_DIMENSIONS")

    @property
    def levels(self) -> list[str]:
        """Return the paths of an image's resolutions, the finest first; none if it is no image."""
        if self.is_array or not self.ome.get("multiscales"):
            return []
        try:
            paths = [str(level["path"]) for level in self.ome["multiscales"][0]["datasets"]]
        except (TypeError, LookupError):
            paths = []
        if not paths or any(os.path.isabs(path) or ".." in path.split("/") for path in paths):
            raise FormatError(
                "its OME-Zarr metadata is damaged: it names no array within the store"
            )
        return paths

    def child(self, name: str) -> "Node":
        if node := read_node(os.path.join(self.path, name)):
            return node
        raise FormatError(f"the store is incomplete: {name} is missing; copy or export it again")

    def main_array(self) -> "Node":
        return self.child(self.levels[0]) if self.levels else self

    def datasets(self, depth: int = _DEEPEST) -> Iterator[tuple[str, "Node"]]:
        """Yield the images and other arrays below a group, by their paths."""
        if self.is_array or not depth:
            return
        for name in sorted(os.listdir(self.path)):
            node = None if name.startswith(".") else read_node(os.path.join(self.path, name))
            if node is None:
                continue
            if node.is_array or node.levels:
                yield name, node
            else:
                yield from ((f"{name}/{key}", one) for key, one in node.datasets(depth - 1))


def is_store(path: str) -> bool:
    with suppress(FormatError, OSError):
        return read_node(path) is not None
    return False


def read_node(path: str) -> Node | None:
    for name in DOCUMENTS:
        if (document := _load(path, name)) is None:
            continue
        if document.get("zarr_format") not in (2, 3):
            raise FormatError(f"its {name} is not that of Zarr 2 or 3")
        if name != "zarr.json":
            return Node(path, name == ".zarray", document, _load(path, ".zattrs") or {})
        attributes = document.get("attributes")
        is_array = document.get("node_type") == "array"
        return Node(path, is_array, document, attributes if isinstance(attributes, dict) else {})
    return None


def _load(folder: str, name: str) -> dict[str, Any] | None:
    path = os.path.join(folder, name)
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file, suppress(ValueError, RecursionError):
        document = json.loads(file.read(_LONGEST_DOCUMENT))
        if isinstance(document, dict):
            return document
    raise FormatError(f"its {name} is damaged; copy or export the store again")


def unpacked_bytes(path: str) -> int:
    """Estimate the size of the array most likely read. Adding up the files could take minutes."""
    with suppress(FormatError, OSError, TypeError, LookupError, StopIteration):
        if node := read_node(path):
            node = node if node.is_array or node.levels else next(node.datasets())[1]
            document = node.main_array().document
            size = re.search(r"\d+|$", str(document.get("dtype") or document["data_type"]))
            width = int((size and size[0]) or 1) // (1 if "dtype" in document else 8)
            count = math.prod(n for n in document["shape"] if isinstance(n, int))
            return count * max(width, 1)
    return 0
