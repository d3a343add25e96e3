"""JPEG. imagecodecs gives only the pixels, so the segments before them are read here."""

import re
import struct
from functools import partial

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_sane_expansion
from voxwave.core.metadata import Kind
from voxwave.core.planes import FIGURE
from voxwave.io.contract import Reading, Source, Writing
from voxwave.io.formats.pictures.density import CENTIMETRE, INCH, spacing_of
from voxwave.io.formats.pictures.exif import orientation_in
from voxwave.io.formats.pictures.whole import (
    PictureFormat,
    PictureSink,
    PictureSource,
    content_of,
    described,
)
from voxwave.io.sink import Sink

_MARKER = re.compile(rb"\xff([\xc0-\xfe])")
_FRAMES = {0xC0, 0xC1, 0xC2, 0xC3, 0xC9, 0xCA, 0xCB}
_SCAN = 0xDA
_JFIF = 0xE0
_EXIF = 0xE1
_ADOBE = 0xEE
_END = b"\xff\xd9"
_QUALITY = 95

Segments = list[tuple[int, bytes]]


def _segments_of(content: bytes) -> Segments:
    """Return the marker and the body of each segment before the pixels."""
    found: Segments = []
    start = 2
    while marker := _MARKER.search(content, start):
        start = marker.end()
        # libjpeg would fill up the rest of a file that is cut short, and say nothing.
        if marker[1][0] == _SCAN and content.find(_END, start) > 0:
            return found
        end = start + int.from_bytes(content[start : start + 2])
        found.append((marker[1][0], content[start + 2 : end]))
        start = end
    raise ValueError("it ends too early")


def _segment(segments: Segments, marker: int, name: bytes) -> bytes:
    return next((body for own, body in segments if own == marker and body.startswith(name)), b"")


def _decode(content: bytes, is_inverted: bool) -> HostArray:
    import imagecodecs

    pixels: HostArray = imagecodecs.jpeg8_decode(content)
    return np.invert(pixels, out=pixels) if is_inverted else pixels


def _encode(pixels: HostArray) -> list[bytes]:
    import imagecodecs

    # Colours keep their full resolution, or thin outlines would fade.
    return [bytes(imagecodecs.jpeg8_encode(pixels, level=_QUALITY, subsampling="444"))]


class _Jpeg(PictureFormat):
    name = "jpeg"
    title = "a JPEG file"
    extensions = (".jpg", ".jpeg")
    longest_side = 65_500  # This is libjpeg's limit.
    types = ("uint8",)
    sample_counts = (3,)

    def recognises(self, start: bytes) -> bool:
        return start.startswith(b"\xff\xd8\xff")

    def open(self, reading: Reading) -> Source:
        content = content_of(reading.file)
        with self.damage():
            segments = _segments_of(content)
            frames = [body for marker, body in segments if marker in _FRAMES]
            if not frames:
                raise FormatError(
                    "this is JPEG-LS, a hierarchical JPEG or a damaged one; export it as PNG"
                )
            bits, height, width, samples = struct.unpack_from(">BHHB", frames[0])
            if samples not in (1, 3, 4) or not height * width:
                raise ValueError("its header is not valid")
            jfif = _segment(segments, _JFIF, b"JFIF\0").ljust(12, b"\0")
            unit, across, down = struct.unpack_from(">BHH", jfif, 7)
        metres = {1: INCH, 2: CENTIMETRE}.get(unit)
        spacing = (spacing_of(down, metres), spacing_of(across, metres)) if metres else (None, None)
        turn = orientation_in(_segment(segments, _EXIF, b"Exif\0"))
        dtype = np.dtype(np.uint8 if bits <= 8 else np.uint16)
        is_cmyk = samples == 4
        description = described((height, width), samples, dtype, spacing, turn, is_cmyk)
        require_sane_expansion(description.nbytes, len(content))
        # Adobe's programs store 255 for no ink.
        is_inverted = is_cmyk and bool(_segment(segments, _ADOBE, b"Adobe"))
        return PictureSource(self, description, partial(_decode, content, is_inverted), turn)

    def create(self, output: Writing, description: Description) -> Sink:
        metadata = description.metadata
        if metadata.kind in (Kind.MASK, Kind.LABELS) or description.dtype == bool:
            raise FormatError(
                "JPEG changes values, which would spoil a mask or labels; write .png or .tif, or "
                "draw a figure, with convert --colors or --outlines"
            )
        self.plane_for(description)
        sink = PictureSink(output.destination.file, description, _encode)
        if metadata.name != FIGURE:
            sink.warnings = (
                "JPEG changes the values a little and keeps no spacing, so the file is only for "
                "looking at; .png and .tif keep both",
            )
        return sink

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        return "image"


JPEG = _Jpeg()
