"""Reading WAV by region, as floats whose full scale is 1."""

import os
import struct
from typing import IO

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import real_type
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, ceil_div
from voxwave.core.units import Quantity
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Format, Source
from voxwave.io.formats.wav.encodings import (
    A_LAW,
    ENCODINGS,
    EXTENSIBLE,
    MU_LAW,
    NO_SIZE,
    PCM,
    expanded,
)
from voxwave.io.plain_array import read_exactly, require_bytes

# Programs that write to a pipe cannot go back to fill in the size, and leave one of these,
# perhaps less the header or rounded to whole frames.
_OPEN_ENDED = (NO_SIZE, 0x7FFFFFFF, 0x80000000, 0x7FFFF000, 0x7FFF0000, 2**64 - 1)
_MOST_CHUNKS = 1000


class WavSource(Source):
    def __init__(self, file: IO[bytes], wav: Format) -> None:
        self._file = file
        self.format = wav
        self._order = ">" if os.pread(file.fileno(), 4, 0) == b"RIFX" else "<"
        header, self._offset, size = self._find_chunks()
        if len(header) < 16:
            raise FormatError("the WAV file is damaged: it does not describe its samples")
        code, channels, rate, _, frame, bits = struct.unpack(self._order + "HHIIHH", header[:16])
        speakers = 0
        valid = bits
        if code == EXTENSIBLE and len(header) >= 28:
            valid, speakers, code = struct.unpack(self._order + "HII", header[18:28])
        if not channels or not rate or frame % channels:
            raise FormatError(f"the WAV header is damaged: {channels} channels at {rate} Hz")
        found = (n for n, e in ENCODINGS.items() if (e.code, e.width) == (code, frame // channels))
        is_companded = code in (A_LAW, MU_LAW) and frame == channels
        name = "i16" if is_companded else next(found, None)
        self._table: HostArray | None = expanded(code) if is_companded else None
        if name is None or ceil_div(bits, 8) > frame // channels:
            raise FormatError(
                f"the sound is stored in format {code:#x} with {bits} bits; "
                "convert it to PCM of 8 to 32 bits, or to float"
            )
        self._encoding = ENCODINGS[name]
        self._channels = channels
        self._frame = frame
        present = os.fstat(file.fileno()).st_size - self._offset
        if self._is_open_ended(size, present):
            size = present
        require_bytes(self._offset + size, self._offset + present)
        shape = (size // frame, channels)[: 1 + (channels > 1)]
        self.description = Description.labelled(
            shape,
            real_type(np.dtype(self._encoding.dtype)),
            "TC"[: len(shape)],
            (Quantity(1 / rate, "s"), None)[: len(shape)],
            Metadata(encoding=name, speakers=speakers),
        )
        self.grain = (1,) * len(shape)
        self._misplaced_bits = 0
        if code == PCM and self._encoding.width == 4 and 0 < valid < 32:
            self._check_alignment(32 - valid)

    def _is_open_ended(self, size: int, present: int) -> bool:
        is_placeholder = any(0 <= mark - size < max(self._frame, 45) for mark in _OPEN_ENDED)
        if size >= present - 1:
            return size > present and is_placeholder
        following = os.pread(self._file.fileno(), 8, self._offset + size + size % 2)
        is_chunk = following[:4].replace(b" ", b"a").isalnum()
        is_chunk &= (
            int.from_bytes(following[4:], "big" if self._order == ">" else "little")
            <= present - size
        )
        # Some programs go on beyond 4 GiB, and let the size wrap around.
        return (is_placeholder or size == present % 2**32) and not is_chunk

    def _find_chunks(self) -> tuple[bytes, int, int]:
        """Return the format chunk, and the offset and declared size of the samples."""
        fd = self._file.fileno()
        offset = 12
        header = b""
        long_size = None
        data: tuple[int, int] | None = None
        for _ in range(_MOST_CHUNKS):
            start = os.pread(fd, 48, offset)
            if len(start) < 8:
                break
            name, size = struct.unpack(self._order + "4sI", start[:8])
            if name == b"ds64":
                long_size = int.from_bytes(start[16:24], "little")
            elif name == b"fmt ":
                header = start[8 : 8 + size]
            elif name == b"data":
                size = long_size if size == NO_SIZE and long_size else size
                # A recorder that was cut off leaves 0, and then samples rather than a chunk.
                is_unfinished = not size and not start[8:12].replace(b" ", b"a").isalnum()
                data = offset + 8, NO_SIZE if is_unfinished else size
            if data and header:
                return header, *data
            offset += 8 + size + size % 2
        raise FormatError("the WAV file is cut short or damaged: its format or samples are missing")

    def _check_alignment(self, spare: int) -> None:
        """The standard leaves the low bits spare; some programs leave the high ones."""
        frames = range(min(self.description.shape[0], SCRATCH_BYTES // self._frame))
        stored = self._stored(frames)
        if (stored & (2**spare - 1)).any() and np.isin(stored >> (32 - spare), (0, -1)).all():
            self._misplaced_bits = spare
            self.warnings = (
                f"the {32 - spare}-bit samples lie in the low bits of their 4 bytes, against the "
                "standard, and are read from there",
            )

    def _stored(self, frames: range) -> HostArray:
        raw = np.empty(len(frames) * self._frame, np.uint8)
        read_exactly(self._file.fileno(), raw.data, self._offset + frames.start * self._frame)
        if self._table is not None:
            return self._table[raw].reshape(len(frames), self._channels)
        if self._encoding.width == 3:
            padded = np.zeros((raw.size // 3, 4), np.uint8)
            padded[:, slice(1, 4) if self._order == "<" else slice(3)] = raw.reshape(-1, 3)
            raw = padded
        return raw.view(self._order + self._encoding.dtype).reshape(len(frames), self._channels)

    def read(self, box: Box, out: HostArray) -> None:
        channels = slice(box[1].start, box[1].stop) if len(box) > 1 else 0
        length = max(1, SCRATCH_BYTES // self._frame)
        for start in range(0, len(box[0]), length):
            stored = self._stored(box[0][start : start + length])[:, channels]
            target = out[start : start + length]
            target[...] = stored << self._misplaced_bits if self._misplaced_bits else stored
            if stored.dtype.kind == "u":
                target -= 128
            if stored.dtype.kind != "f":
                target *= 2.0 ** (1 - 8 * stored.itemsize)

    def close(self) -> None:
        self._file.close()
