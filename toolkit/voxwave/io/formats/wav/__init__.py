"""WAV sound: PCM, float, µ-law and A-law, with RF64 beyond 4 GiB."""

import re

from voxwave.core.description import Description
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.formats.wav.reader import WavSource
from voxwave.io.formats.wav.writer import WavSink, holds_sound
from voxwave.io.sink import Sink


class SoundFormat(Format):
    holds_rate = True

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        if holds_sound(result) and not result.metadata.table:
            return None
        return "table" if len(result.shape) <= 2 else "array"

    def least_bytes(self, description: Description) -> int:
        return description.size


class _Wav(SoundFormat):
    name = "wav"
    title = "a WAV file"
    extensions = (".wav",)

    def recognises(self, start: bytes) -> bool:
        return bool(re.match(rb"(?s)(RIFF|RIFX|RF64|BW64)....WAVE", start))

    def open(self, reading: Reading) -> Source:
        return WavSource(reading.file, self)

    def create(self, output: Writing, description: Description) -> Sink:
        return WavSink(output.destination.file.fileno(), description)


WAV = _Wav()
