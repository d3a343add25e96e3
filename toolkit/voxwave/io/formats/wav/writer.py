"""Writing WAV by region, at the level that the sound was read at."""

import math
import struct
import threading
from collections.abc import Collection

import numpy as np

from voxwave.core.columns import FREQUENCY
from voxwave.core.description import Description
from voxwave.core.dtypes import to_full_scale
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, index_of, slabs
from voxwave.data.tabulating import name_and_unit
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.formats.wav.encodings import (
    ENCODINGS,
    EXTENSIBLE,
    FLOAT,
    GUID_TAIL,
    NO_SIZE,
    PCM,
    Encoding,
)
from voxwave.io.plain_array import PlainArray, write_exactly
from voxwave.io.sink import Sink

_INTEGER_ENCODINGS = {"uint8": "u8", "int16": "i16", "int32": "i32"}
#: How far a rate may be moved to make it whole, as a share of it. Nobody hears as much.
_MOST_RATE_ERROR = 1e-3
#: With a lower peak than this, 24 bits would leave a sound fewer than 8.
_FAINTEST = 2.0**-16


def holds_sound(description: Description) -> bool:
    try:
        _rate(description)
    except FormatError:
        return False
    return True


def _rate(description: Description) -> float:
    shape = description.shape
    coordinate = description.coordinate(0)
    if description.dtype.kind not in "biuf" or not shape or len(shape) > 2 or 0 in shape[1:]:
        raise FormatError(
            f"a WAV file holds real samples as (time,) or (time, channel), not "
            f"{description.dtype} of shape {shape}; write .npy or .csv"
            + (", or give fft --inverse --real" if description.dtype.kind == "c" else "")
        )
    if coordinate and name_and_unit(coordinate.name)[0] == FREQUENCY:
        raise FormatError("a WAV file cannot hold a spectrum; write .csv, or give --format csv")
    if coordinate and not coordinate.is_even:
        raise FormatError(
            f"a WAV file needs evenly spaced times, which {coordinate.label} does not hold; "
            "write .csv, or resample with interp --step"
        )
    step = description.distance(0)
    if step is None or step.measures != "time":
        raise FormatError(
            f"a WAV file needs a sample rate; give it, as in --spacing {description.names[0]}=48kHz"
        )
    rate = 1 / step.to("s")
    if not 1 <= round(rate) < 2**32:
        raise FormatError(
            f"a WAV file cannot have a sample rate of {rate:g} Hz; write .npy or .csv"
        )
    if abs(rate - round(rate)) > _MOST_RATE_ERROR * rate:
        raise FormatError(
            f"a WAV's sample rate is whole, unlike {rate:g} Hz; write .npy or .csv, or resample "
            f"with interp --step {math.ceil(rate)}Hz"
        )
    return rate


def encoding_of(description: Description) -> str:
    """Integers are samples as they stand. All that is worked out from them is float."""
    if description.dtype.kind == "f":
        return description.metadata.encoding or "f32"
    return _INTEGER_ENCODINGS.get(description.dtype.name, "f32")


def _level(description: Description) -> tuple[float, float]:
    """Return the values of silence and of the distance from there to full scale."""
    metadata = description.metadata
    dtype = description.dtype
    if dtype.kind == "f" and metadata.encoding:
        return 0, 1
    # Filtered integers are as loud as they were before.
    stored = metadata.stored_dtype if dtype.kind == "f" else dtype
    if stored is None or stored.name not in _INTEGER_ENCODINGS:
        return 0, 1
    half = 2.0 ** (8 * stored.itemsize - 1)
    return half if stored.kind == "u" else 0, half


class WavSink(Sink):
    def __init__(
        self, fd: int, description: Description, only: Collection[str] = ENCODINGS
    ) -> None:
        """An encoding that is not among ``only`` becomes 24 bits."""
        rate = _rate(description)
        metadata = description.metadata
        frames, channels = (*description.shape, 1)[:2]
        name = encoding_of(description)
        self._is_narrowed = name not in only
        self._encoding = encoding = ENCODINGS["i24" if self._is_narrowed else name]
        self._silence, self._full_scale = _level(description)
        #: Whether ``--dtype same`` asked for these integers, and so for clipping.
        self._may_clip = metadata.stored_encoding == name and not self._is_narrowed
        #: Whether digits of the input are lost, and not only those that computing added.
        self._loses_bits = self._is_narrowed and metadata.stored_encoding not in only
        if channels * encoding.width >= 2**16 or (channels > 64 and channels > frames > 0):
            raise FormatError(f"{channels} channels are too many for a WAV file; time comes first")
        header = _header(encoding, frames, channels, round(rate), metadata.speakers)
        write_exactly(fd, memoryview(header), 0)
        size = frames * channels * encoding.width
        write_exactly(fd, memoryview(bytes(size % 2)), len(header) + size)
        self._samples = PlainArray(
            fd, len(header), (frames, channels, encoding.width), np.dtype("u1")
        )
        self._beyond = 0
        self._missing = 0
        self._peak = 0.0
        self._lock = threading.Lock()
        if abs(rate - round(rate)) > 1e-6 * rate:
            self.warnings = (
                f"a WAV's sample rate is whole, so {rate:.9g} Hz became {round(rate)}",
            )

    def write(self, box: Box, data: HostArray) -> None:
        box = (*box, range(1))[:2]
        data = data.reshape(len(box[0]), len(box[1]))
        width = self._encoding.width
        for slab in slabs(box, SCRATCH_BYTES // 8):
            stored = np.ascontiguousarray(self._encoded(data[index_of(slab, box)]))
            self._samples.write((*slab, range(width)), stored[..., None].view("u1")[..., :width])

    def _encoded(self, values: HostArray) -> HostArray:
        bits = 8 * self._encoding.width
        dtype = np.dtype("<" + self._encoding.dtype)
        if values.dtype == dtype and self._encoding.code == PCM and bits != 24:
            return values
        with np.errstate(all="ignore"):
            if self._full_scale != 1:
                values = (values.astype(np.float64) - self._silence) / self._full_scale
            peak = float(np.abs(values).max(initial=0)) if self._loses_bits else 0.0
            if self._encoding.code == FLOAT:
                beyond = np.count_nonzero(np.abs(values) > 1)
                missing = 0
            else:
                unsigned = dtype.kind == "u"
                low = 0 if unsigned else -(2 ** (bits - 1))
                values = np.rint(to_full_scale(values, bits, unsigned))
                missing = int(np.count_nonzero(np.isnan(values)))
                # Exactly full scale, 1.0, is one step too far, but is taken as the last one.
                beyond = np.count_nonzero((values < low) | (values > low + 2**bits))
                silence = 128 if unsigned else 0
                values = np.nan_to_num(values, nan=silence).clip(low, low + 2**bits - 1)
            with self._lock:
                self._beyond += int(beyond)
                self._missing += missing
                self._peak = max(self._peak, peak)
            return values.astype(dtype)

    def finish(self) -> None:
        beyond = f"{self._beyond} samples are beyond full scale"
        if self._encoding.code == FLOAT:
            if self._beyond:
                self.warnings += (f"{beyond}, and will be clipped when played",)
            return
        losses = [beyond] if self._beyond else []
        losses += [f"{self._missing} samples are NaN"] if self._missing else []
        if 0 < self._peak < _FAINTEST:
            losses.append(f"its loudest sample is {self._peak:.2g} of full scale")
        if losses and not self._may_clip:
            raise FormatError(
                f"{' and '.join(losses)}, which integers of {8 * self._encoding.width} bits cannot "
                "hold; write .wav with --dtype float32, or set the level first, as with "
                "calc --expr 'x / max(abs(x))'"
            )
        if self._beyond:
            self.warnings += (f"{beyond} and were clipped; without --dtype, a WAV keeps them",)
        if self._missing:
            self.warnings += (f"{self._missing} samples were NaN, and became silence",)
        if self._loses_bits:
            self.warnings += ("the samples were rounded to 24 bits; .wav keeps them",)


def _header(encoding: Encoding, frames: int, channels: int, rate: int, speakers: int) -> bytes:
    def chunk(name: bytes, content: bytes) -> bytes:
        return name + struct.pack("<I", len(content)) + content

    frame = channels * encoding.width
    bits = 8 * encoding.width
    # Without a mask of speakers the plain header says as much, and more programs read it.
    code = EXTENSIBLE if speakers else encoding.code
    fields = struct.pack("<HHIIHH", code, channels, rate, min(rate * frame, NO_SIZE), frame, bits)
    if speakers:
        fields += struct.pack("<HHIH", 22, bits, speakers, encoding.code) + GUID_TAIL
    elif code == FLOAT:
        fields += bytes(2)
    chunks = chunk(b"fmt ", fields)
    if encoding.code == FLOAT:
        chunks += chunk(b"fact", struct.pack("<I", min(frames, NO_SIZE)))
    size = frames * frame
    total = 12 + len(chunks) + size + size % 2
    if total < NO_SIZE:
        return (
            struct.pack("<4sI4s", b"RIFF", total, b"WAVE")
            + chunks
            + b"data"
            + struct.pack("<I", size)
        )
    sizes = chunk(b"ds64", struct.pack("<QQQI", total + 36, size, frames, 0))
    start = struct.pack("<4sI4s", b"RF64", NO_SIZE, b"WAVE")
    return start + sizes + chunks + b"data" + struct.pack("<I", NO_SIZE)
