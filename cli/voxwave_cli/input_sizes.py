"""How much data a file holds, guessed before anything slow is imported."""

import os
import struct
from contextlib import suppress
from typing import BinaryIO

# What lossless codecs make of a camera's noise.
_USUAL_RATIO = 2
_COMPRESSION_TAG = 259
_UNCOMPRESSED = 1
# Tags are sorted, and few come before that one.
_MOST_TAGS = 16
# By a TIFF's version: where the first page's offset lies, its format, and that of a count of tags.
_TIFF_LAYOUTS = {42: (4, "I", "H"), 43: (8, "Q", "Q")}


def likely_bytes(path: str) -> int:
    """Return about the size of a file's samples. Only a choice of speed may rest on it."""
    size = os.path.getsize(path)
    unreadable = (OSError, ValueError, OverflowError, KeyError, struct.error)
    with suppress(*unreadable), open(path, "rb") as file:
        if _is_compressed_tiff(file):
            return _USUAL_RATIO * size
    return size


def _is_compressed_tiff(file: BinaryIO) -> bool:
    order = {b"II": "<", b"MM": ">"}[file.read(2)]

    def read(form: str) -> tuple[int, ...]:
        return struct.unpack(order + form, file.read(struct.calcsize(order + form)))

    start, offset, count = _TIFF_LAYOUTS[read("H")[0]]
    file.seek(start)
    file.seek(read(offset)[0])
    for _ in range(min(read(count)[0], _MOST_TAGS)):
        tag, _, _, value = read(f"HH{offset}H{struct.calcsize(offset) - 2}x")
        if tag == _COMPRESSION_TAG:
            return value != _UNCOMPRESSED
    return False
