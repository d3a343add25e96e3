"""The coordinates beside an array in a group, as xarray lays them out."""

import json
import os
import struct
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from voxwave.core.inputs import HostArray
from voxwave.data.cf.variables import Variable
from voxwave.io.formats.zarr.nodes import Node

_TEXT = {"name": "vlen-utf8", "configuration": {}}
_NUMBERS = {"name": "bytes", "configuration": {"endian": "little"}}


def write_variable(group: str, variable: Variable) -> None:
    """Write the variable as one chunk."""
    values = variable.values
    folder = os.path.join(group, variable.name)
    is_text = values.dtype.kind == "U"
    grid = {"chunk_shape": [max(length, 1) for length in values.shape]}
    document = {
        "node_type": "array",
        "zarr_format": 3,
        "shape": values.shape,
        "data_type": "string" if is_text else values.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": grid},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "" if is_text else values.dtype.type(0).item(),
        "codecs": [_TEXT if is_text else _NUMBERS],
        "attributes": dict(variable.attributes),
        "dimension_names": variable.dimensions,
    }
    os.mkdir(folder)
    with open(os.path.join(folder, "zarr.json"), "w") as file:
        json.dump(document, file, indent=2)
    with open(_chunk_path(folder, values.ndim), "wb") as chunk:
        chunk.write(_encoded(values))


def read_uncompressed(node: Node) -> HostArray | None:
    """Return what ``write_variable`` wrote. None leaves any other array to the zarr package."""
    document = node.document
    with suppress(OSError, TypeError, ValueError, LookupError, struct.error):
        shape = document["shape"]
        is_text = document["data_type"] == "string"
        is_one_chunk = document["chunk_grid"]["configuration"]["chunk_shape"] == shape
        if is_one_chunk and document["codecs"] == [_TEXT if is_text else _NUMBERS]:
            with open(_chunk_path(node.path, len(shape)), "rb") as chunk:
                data = chunk.read()
            if is_text:
                return np.array(list(_words(data)), str).reshape(shape)
            dtype = np.dtype(str(document["data_type"])).newbyteorder("<")
            return np.frombuffer(data, dtype).reshape(shape)
    return None


def _chunk_path(folder: str, rank: int) -> str:
    return os.path.join(folder, "c" + ".0" * rank)


def _words(data: bytes) -> Iterator[str]:
    at = 4
    while at < len(data):
        (size,) = struct.unpack_from("<I", data, at)
        yield struct.unpack_from(f"{size}s", data, at + 4)[0].decode()
        at += 4 + size


def _encoded(values: HostArray) -> bytes:
    if values.dtype.kind != "U":
        return values.astype(values.dtype.newbyteorder("<")).tobytes()
    words = [word.encode() for word in values.ravel().tolist()]
    counted = (struct.pack("<I", len(word)) + word for word in words)
    return struct.pack("<I", len(words)) + b"".join(counted)
