"""The usual kinds of array, whose chunks are read without the zarr package.

That takes longer to import than a large store takes to read, and 0.5 ms of Python a chunk.
"""

from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from voxwave.core.dtypes import DType
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Shape

#: imagecodecs' function for each of Zarr's names.
_DECODERS = {"zstd": "zstd", "gzip": "gzip", "zlib": "deflate", "blosc": "blosc"}
_KEYS = {
    *("zarr_format", "node_type", "shape", "data_type", "chunk_grid", "chunk_key_encoding"),
    *("fill_value", "codecs", "attributes", "dimension_names", "storage_transformers"),
}


class PlainChunks(NamedTuple):
    """An array of numbers in C order, with a file a chunk and at most one compressor."""

    shape: Shape
    chunks: Shape
    stored: DType
    codec: str | None
    #: A chunk's key is these and its indices, joined by the separator.
    prefix: tuple[str, ...]
    separator: str

    @classmethod
    def of(cls, document: dict[str, Any]) -> Self | None:
        """Return the layout, or None to leave another kind, or faulty metadata, to the package."""
        with suppress(TypeError, LookupError, ValueError, AttributeError, SyntaxError):
            parse = cls._of_version_2 if document["zarr_format"] == 2 else cls._of_version_3
            found = parse(document)
            numbers = (*found.shape, *found.chunks)
            if (
                found.stored.kind in "iufc"
                and found.stored.char not in "gG"
                and len(found.shape) == len(found.chunks) > 0
                and all(type(number) is int and number > 0 for number in numbers)
                and found.separator in (".", "/")
            ):
                return found
        return None

    @classmethod
    def _of_version_2(cls, document: dict[str, Any]) -> Self:
        if document["filters"] or document["order"] != "C" or "fill_value" not in document:
            raise ValueError
        codec = document["compressor"] and _DECODERS[document["compressor"]["id"]]
        return cls(
            tuple(document["shape"]),
            tuple(document["chunks"]),
            np.dtype(str(document["dtype"])),
            codec or None,
            (),
            document.get("dimension_separator", "."),
        )

    @classmethod
    def _of_version_3(cls, document: dict[str, Any]) -> Self:
        layout, *compressors = document["codecs"]
        grid = document["chunk_grid"]
        keys = document["chunk_key_encoding"]
        dtype = np.dtype(str(document["data_type"]))
        if (
            (layout["name"], grid["name"], dtype.name)
            != ("bytes", "regular", document["data_type"])
            or len(compressors) > 1
            or document.get("storage_transformers")
            or not {"fill_value"} <= document.keys() <= _KEYS
        ):
            raise ValueError
        endian = "little" if dtype.itemsize == 1 else layout["configuration"]["endian"]
        prefix, separator = {"default": (("c",), "/"), "v2": ((), ".")}[keys["name"]]
        return cls(
            tuple(document["shape"]),
            tuple(grid["configuration"]["chunk_shape"]),
            dtype.newbyteorder("<" if {"little": True, "big": False}[endian] else ">"),
            _DECODERS[compressors[0]["name"]] if compressors else None,
            prefix,
            keys.get("configuration", {}).get("separator", separator),
        )

    def key(self, index: Shape) -> str:
        return self.separator.join([*self.prefix, *map(str, index)])

    def decode(self, path: str) -> HostArray | None:
        """Return a chunk, or None to leave a missing or damaged one to the package."""
        import imagecodecs

        chunk = np.empty(self.chunks, self.stored)
        with suppress(Exception), open(path, "rb", 0) as file:
            decode = getattr(imagecodecs, f"{self.codec}_decode")
            target = chunk.reshape(-1).view("u1")
            if len(decode(file.read(), out=target)) == chunk.nbytes:
                return chunk
        return None
