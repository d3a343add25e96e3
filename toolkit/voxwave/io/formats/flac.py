"""FLAC sound, through libsndfile. Levels and encodings are as in WAV."""

import errno
import os
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from voxwave.core.description import Description
from voxwave.core.errors import FormatError, load_extra
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_sane_expansion
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, as_slice
from voxwave.core.units import Quantity
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Reading, Source, Writing
from voxwave.io.formats.wav import SoundFormat
from voxwave.io.formats.wav.writer import WavSink, encoding_of
from voxwave.io.publish.destination import Destination
from voxwave.io.sink import Sink

_ENCODINGS = {"PCM_S8": "u8", "PCM_16": "i16", "PCM_24": "i24"}
_FEWEST_BITS = 4
_STREAMINFO_END = 42
_MOST_CHANNELS = 8
_MOST_FRAMES = 2**36
_BATCH_FRAMES = SCRATCH_BYTES // 8


@contextmanager
def _damage_as_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = getattr(error, "error_string", error)
        raise FormatError(
            f"the FLAC file is damaged or cut short ({cause}); copy it again"
        ) from error


def _opened(file: IO[bytes], *mode: Any, **settings: Any) -> Any:
    """Open the file on a descriptor of its own, since libsndfile may close one that it fails on."""
    soundfile = load_extra("sound", "FLAC")
    os.lseek(file.fileno(), 0, os.SEEK_SET)
    return soundfile.SoundFile(os.dup(file.fileno()), *mode, **settings)


def _require_usual_depth(file: IO[bytes]) -> None:
    """Refuse the depths that FLAC allows but libsndfile does not read, which are no damage."""
    tag = os.pread(file.fileno(), 10, 0)
    start = 0
    if tag.startswith(b"ID3"):  # Its length has seven bits a byte.
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    header = os.pread(file.fileno(), _STREAMINFO_END, start)
    if len(header) < _STREAMINFO_END or not header.startswith(b"fLaC"):
        return
    bits = (int.from_bytes(header[20:22], "big") >> 4 & 31) + 1
    if bits >= _FEWEST_BITS and bits not in (8, 16, 24):
        raise FormatError(
            f"this FLAC has {bits} bits a sample, and only 8, 16 and 24 are read; "
            "decode it to WAV with flac -d FILE"
        )


class _FlacSource(Source):
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.format = FLAC
        self._lock = threading.Lock()
        with _damage_as_errors():
            try:
                self._sound = sound = _opened(file)
            except RuntimeError:
                _require_usual_depth(file)
                raise
        if sound.frames >= _MOST_FRAMES:
            raise FormatError(
                "this FLAC was written to a pipe, and lacks its length; decode it with flac -d"
            )
        shape = (sound.frames, sound.channels)[: 1 + (sound.channels > 1)]
        encoding = _ENCODINGS.get(sound.subtype, "i32")
        dtype = np.dtype(np.float32 if encoding in ("u8", "i16") else np.float64)
        spacing = (Quantity(1 / sound.samplerate, "s"), None)[: len(shape)]
        self.description = Description.labelled(
            shape, dtype, "TC"[: len(shape)], spacing, Metadata(encoding=encoding)
        )
        self.grain = (1,) * len(shape)
        require_sane_expansion(self.description.size, os.fstat(file.fileno()).st_size)

    def read(self, box: Box, out: HostArray) -> None:
        channels = as_slice(box[1]) if len(box) > 1 else 0
        with self._lock, _damage_as_errors():
            self._sound.seek(box[0].start)
            for start in range(0, len(box[0]), _BATCH_FRAMES):
                target = out[start : start + _BATCH_FRAMES]
                frames = self._sound.read(len(target), self.description.dtype.name, always_2d=True)
                if len(frames) < len(target):
                    raise RuntimeError("its samples end early")
                target[...] = frames[:, channels]

    def close(self) -> None:
        self._sound.close()
        self._file.close()


class _FlacSink(Sink):
    """A FLAC file being written. Blocks come in any order, so they wait as a WAV."""

    def __init__(self, destination: Destination, description: Description) -> None:
        load_extra("sound", "FLAC")
        if not description.size or description.shape[1:] > (_MOST_CHANNELS,):
            raise FormatError(
                f"FLAC holds 1 to {_MOST_CHANNELS} channels with samples in them, not shape "
                f"{description.shape}; write .wav"
            )
        self._file = destination.file
        self._spool = tempfile.TemporaryFile(dir=destination.folder)  # noqa: SIM115
        self._wav = WavSink(self._spool.fileno(), description, _ENCODINGS.values())

    def write(self, box: Box, data: HostArray) -> None:
        self._wav.write(box, data)

    def finish(self) -> None:
        self._wav.finish()
        self.warnings = self._wav.warnings
        with _opened(self._spool) as wav:
            layout = wav.samplerate, wav.channels, wav.subtype.replace("U8", "S8")
            try:
                with _opened(self._file, "w", *layout, format="FLAC") as flac:
                    for frames in wav.blocks(_BATCH_FRAMES, dtype="int32"):
                        flac.write(frames)
                # libsndfile does not tell of a last write that fails.
                with _opened(self._file) as written:
                    written.seek(wav.frames - 1)
                    assert len(written.read(1))
            except (RuntimeError, AssertionError) as error:
                cause = f"the disk may be full, or FLAC cannot hold {wav.samplerate} Hz"
                raise OSError(errno.EIO, cause) from error

    def close(self) -> None:
        self._spool.close()


class _Flac(SoundFormat):
    name = "flac"
    title = "a FLAC file"
    extensions = (".flac",)

    def recognises(self, start: bytes) -> bool:
        return start.startswith(b"fLaC") or (start.startswith(b"ID3") and b"fLaC" in start)

    def open(self, reading: Reading) -> Source:
        return _FlacSource(reading.file)

    def create(self, output: Writing, description: Description) -> Sink:
        return _FlacSink(output.destination, description)

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        """The next command in a pipe gets computed sound unrounded, however loud it is."""
        is_float = encoding_of(result) not in _ENCODINGS.values()
        return super().stand_in(result, is_piped) or ("sound" if is_piped and is_float else None)


FLAC = _Flac()
