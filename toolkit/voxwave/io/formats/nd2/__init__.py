"""Nikon's ND2 files, through nd2."""

from voxwave.io.contract import Reading, Source
from voxwave.io.formats.shared.instruments import ReadOnlyFormat


class _Nd2(ReadOnlyFormat):
    name = "nd2"
    title = "a Nikon ND2 file"
    extensions = (".nd2",)

    def recognises(self, start: bytes) -> bool:
        return start.startswith(b"\xda\xce\xbe\x0a")

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.nd2.reader import open_nd2

        return open_nd2(self, reading)


ND2 = _Nd2()
