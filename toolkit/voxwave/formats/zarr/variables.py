"""The coordinates beside an array in a group, as xarray lays them out."""

import json
import os
import struct
from typing import Any

from voxwave.core.inputs import HostArray
from voxwave.data.cf.variables import Variable


def write_variable(group: str, variable: Variable) -> None:
    """Write it as one chunk."""
    values, folder = variable.values, os.path.join(group, variable.name)
    is_text = values.dtype.kind == "U"
    layout: dict[str, Any] = {"name": "vlen-utf8" if is_text else "bytes"}
    layout["configuration"] = {} if is_text else {"endian": "little"}
    grid = {"chunk_shape": [max(length, 1) for length in values.shape]}
    document = {
        "node_type": "array",
        "zarr_format": 3,
        "shape": values.shape,
        "data_type": "string" if is_text else values.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": grid},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
        "fill_value": "" if is_text else values.dtype.type(0).item(),
        "codecs": [layout],
        "attributes": dict(variable.attributes),
        "dimension_names": variable.dimensions,
    }
    os.mkdir(folder)
    with open(os.path.join(folder, "zarr.json"), "w") as file:
        json.dump(document, file, indent=2)
    with open(os.path.join(folder, "c" + ".0" * values.ndim), "wb") as chunk:
        chunk.write(_encoded(values))


def _encoded(values: HostArray) -> bytes:
    if values.dtype.kind != "U":
        return values.astype(values.dtype.newbyteorder("<")).tobytes()
    words = [word.encode() for word in values.ravel().tolist()]
    counted = (struct.pack("<I", len(word)) + word for word in words)
    return struct.pack("<I", len(words)) + b"".join(counted)
