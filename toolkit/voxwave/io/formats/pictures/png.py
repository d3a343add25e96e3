"""PNG. imagecodecs gives only the pixels, so the chunks around them are handled here."""

import json
import math
import struct
import zlib
from collections import defaultdict
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError, VoxwaveError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_sane_expansion
from voxwave.core.planes import FIGURE
from voxwave.io.contract import PREVIEW_MARK, Reading, Source, Writing
from voxwave.io.formats.pictures.density import METRE, spacing_of
from voxwave.io.formats.pictures.exif import orientation_in
from voxwave.io.formats.pictures.whole import (
    PictureFormat,
    PictureSink,
    PictureSource,
    content_of,
    described,
)
from voxwave.io.sink import Sink

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
#: The chunk of voxwave's record. Its capital last letter tells editors to drop it.
_RECORD = b"vxWV"
_GREY = 0
_PALETTE = 3
#: The samples of a pixel, for each colour type.
_SAMPLES = {_GREY: 1, 2: 3, _PALETTE: 1, 4: 2, 6: 4}
_HEADER_LAYOUT = ">IIBBBBB"
_AFTER_HEADER = len(_SIGNATURE) + 25

Chunks = dict[bytes, list[memoryview]]


class _Header(NamedTuple):
    width: int
    height: int
    bits: int
    colour_type: int
    compression: int = 0
    filtering: int = 0
    interlacing: int = 0

    def as_chunk(self) -> bytes:
        return _chunk(b"IHDR", struct.pack(_HEADER_LAYOUT, *self))


def _chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def _chunks_of(content: bytes) -> Chunks:
    """Return the whole chunks of each kind. libpng checks those of the pixels, and we the rest."""
    found: Chunks = defaultdict(list)
    start = len(_SIGNATURE)
    while b"IEND" not in found:
        end = start + 8 + int.from_bytes(content[start : start + 4])
        if end + 4 > len(content):
            raise ValueError("it ends too early")
        kind = content[start + 4 : start + 8]
        chunk = memoryview(content)[start : end + 4]
        if kind != b"IDAT" and zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise ValueError("a checksum is wrong")
        found[kind].append(chunk)
        start = end + 4
    return dict(found)


def _first(chunks: Chunks, kind: bytes) -> bytes:
    """Return the body of the first chunk of this kind. It is empty if there is none."""
    return bytes(chunks[kind][0][8:-4]) if kind in chunks else b""


def _palette(chunks: Chunks) -> HostArray:
    """Return the samples for each index. Greys have one, and transparency adds one."""
    colours = np.frombuffer(_first(chunks, b"PLTE"), np.uint8).reshape(-1, 3)
    if (colours == colours[:, :1]).all():
        colours = colours[:, :1]
    if b"tRNS" not in chunks:
        return colours
    alpha = _first(chunks, b"tRNS").ljust(len(colours), b"\xff")[: len(colours)]
    return np.column_stack([colours, np.frombuffer(alpha, np.uint8)])


def _is_no_png_warning(record: Any) -> bool:
    return not record.getMessage().startswith("PNG warning")


def _decode(header: _Header, chunks: Chunks, palette: HostArray | None) -> HostArray:
    import logging

    import imagecodecs

    # libpng remarks on each interlaced file, and then reads it rightly.
    logging.getLogger("imagecodecs").addFilter(_is_no_png_warning)
    # Indices are laid out as greys are, and only so does libpng hand them over.
    is_indexed = header.colour_type == _PALETTE
    parts = [_SIGNATURE, (header._replace(colour_type=_GREY) if is_indexed else header).as_chunk()]
    is_keyed = b"tRNS" in chunks and not is_indexed
    if is_keyed:
        parts.append(bytes(chunks[b"tRNS"][0]))
    plain = b"".join([*parts, *chunks[b"IDAT"], *chunks[b"IEND"]])
    pixels: HostArray = imagecodecs.png_decode(plain)
    if header.bits < 8 and not is_keyed:
        pixels //= 255 // (2**header.bits - 1)  # It has stretched them to eight bits.
    if palette is None:
        return pixels
    if pixels.max() >= len(palette):
        raise ValueError("a pixel lies beyond the palette")
    return palette.take(pixels, axis=0)


def _describe(header: _Header, chunks: Chunks, palette: HostArray | None, turn: int) -> Description:
    samples = _SAMPLES[header.colour_type]
    if palette is not None:
        samples = palette.shape[1]
    elif b"tRNS" in chunks and header.colour_type != _PALETTE and samples in (1, 3):
        samples += 1
    dtype = np.dtype(np.uint16 if header.bits == 16 else np.uint8)
    if header.bits == 1 and header.colour_type == _GREY and samples == 1:
        dtype = np.dtype(bool)
    across, down, is_in_metres = struct.unpack(">IIB", _first(chunks, b"pHYs") or bytes(9))
    if not is_in_metres or _RECORD in chunks:  # The record has the spacing unrounded.
        across = down = 0
    spacing = spacing_of(down, METRE), spacing_of(across, METRE)
    found = described((header.height, header.width), samples, dtype, spacing, turn)
    return _with_record(found, _first(chunks, _RECORD))


def _with_record(found: Description, stored: bytes) -> Description:
    from voxwave.core.metadata import Kind
    from voxwave.io.formats.shared import record

    found = found.with_metadata(kind=Kind.named(None, found.dtype))
    own = record.parsed_record(stored.decode(errors="replace"))
    with suppress(*record.MALFORMED):
        if tuple(own["shape"]) == found.shape:
            restored = record.with_record(found, own, range(len(found.shape)))
            # Colours that had no letter are known as colours now.
            return restored.with_letters(restored.axes[:2] + found.axes[2:])
    return found


def _density(plane: Description) -> list[bytes]:
    """Return the chunk that tells other programs the spacing, if it can hold that."""
    # A page would show a figure at its true size, which may be less than a hair's width.
    if plane.metadata.name == FIGURE:
        return []
    counts = []
    for step in plane.spacing[1], plane.spacing[0]:
        dots = 1 / step.to("m") if step and step.measures == "length" else 0
        if not 0 < round(dots) < 2**31 or not math.isclose(dots, round(dots), rel_tol=1e-4):
            return []
        counts.append(round(dots))
    return [_chunk(b"pHYs", struct.pack(">IIB", *counts, 1))]


def _encode(plane: Description, pixels: HostArray) -> list[bytes]:
    import imagecodecs

    from voxwave.io.formats.shared.record import record_of

    # Rows of single bits are filtered and compressed just as rows of their bytes are.
    is_mask = pixels.dtype == bool
    # Higher levels take several times as long, and save a tenth on a noisy image.
    encoded = imagecodecs.png_encode(np.packbits(pixels, axis=1) if is_mask else pixels, level=3)
    start = bytes(encoded[:_AFTER_HEADER])
    if is_mask:
        start = _SIGNATURE + _Header(plane.shape[1], plane.shape[0], 1, _GREY).as_chunk()
    record = _chunk(_RECORD, json.dumps(record_of(plane, is_whole=True)).encode())
    return [start, *_density(plane), record, bytes(encoded[_AFTER_HEADER:])]


class _Png(PictureFormat):
    name = "png"
    title = "a PNG file"
    extensions = (".png",)
    longest_side = 1_000_000  # This is libpng's limit.
    types = ("bool", "uint8", "uint16")
    sample_counts = (2, 3, 4)

    def recognises(self, start: bytes) -> bool:
        return start.startswith(_SIGNATURE)

    def open(self, reading: Reading) -> Source:
        content = content_of(reading.file)
        with self.damage():
            chunks = _chunks_of(content)
            if b"CgBI" in chunks:
                raise FormatError("this is Apple's own kind of PNG; export it again as a plain one")
            if int.from_bytes(_first(chunks, b"acTL")[:4]) > 1:
                raise FormatError(
                    "this is an animated PNG; split it, as with ffmpeg -i FILE frame%d.png"
                )
            header = _Header(*struct.unpack(_HEADER_LAYOUT, _first(chunks, b"IHDR")))
            if header.bits not in (1, 2, 4, 8, 16) or not header.width * header.height:
                raise ValueError("its header is not valid")
            has_palette = header.colour_type == _PALETTE
            select = reading.options.select
            if select is not None and not (has_palette and select == "indices"):
                raise FormatError(
                    f"there is no array {select}; --select takes only indices, of a PNG that has "
                    "a palette"
                )
            palette = _palette(chunks) if has_palette and select is None else None
            turn = orientation_in(_first(chunks, b"eXIf"))
            description = _describe(header, chunks, palette, turn)
        require_sane_expansion(description.nbytes, len(content))
        if max(description.shape) > self.longest_side:
            raise FormatError(f"a PNG file may have at most {self.longest_side} pixels a side")
        return PictureSource(self, description, partial(_decode, header, chunks, palette), turn)

    def create(self, output: Writing, description: Description) -> Sink:
        encode = partial(_encode, self.plane_for(description))
        return PictureSink(output.destination.file, description, encode)

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        try:
            self.plane_for(result)
        except VoxwaveError:
            return "image"
        return None

    def is_preview(self, path: str) -> bool:
        with suppress(OSError), open(path, "rb") as file:
            return f"tEXtSoftware\0{PREVIEW_MARK}".encode() in file.read(256)
        return False


PNG = _Png()
