"""The MRC and CCP4 files of electron microscopy and crystallography, through mrcfile."""

import struct

from voxwave.core.description import Description
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.formats.shared.gzipped import unpacked_start
from voxwave.io.sink import Sink


class _Mrc(Format):
    name = "mrc"
    title = "an MRC file"
    extensions = (".mrc", ".mrcs", ".map", ".ccp4", ".rec", ".st", ".ali", ".mrc.gz", ".map.gz")
    compressions = ("zlib",)

    def recognises(self, start: bytes) -> bool:
        """Files from before 2000 have no signature, but do list their axes as 1, 2 and 3."""
        header = unpacked_start(start, 212).ljust(212, b"\0")
        for order in "<>":
            *lengths, mode = struct.unpack_from(f"{order}4i", header)
            lists_axes = sorted(struct.unpack_from(f"{order}3i", header, 64)) == [1, 2, 3]
            if 0 <= mode <= 101 and (
                header[208:211] == b"MAP" or (lists_axes and min(lengths) > 0)
            ):
                return True
        return False

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.mrc.reader import MrcSource

        return MrcSource(self, reading)

    def create(self, output: Writing, description: Description) -> Sink:
        from voxwave.io.formats.mrc.writer import MrcSink

        return MrcSink(output, description)

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        from voxwave.io.formats.mrc.writer import holds_axes, holds_type

        # The next command in a pipe should know labels and spectra for what they are.
        is_plain = result.metadata.kind.value == "measurement" or not is_piped
        return None if holds_axes(result) and holds_type(result.dtype) and is_plain else "image"

    def least_bytes(self, description: Description) -> int:
        return description.size


MRC = _Mrc()
