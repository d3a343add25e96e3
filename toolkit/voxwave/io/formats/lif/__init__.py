"""Leica's LIF files, through liffile."""

from voxwave.io.contract import Reading, Source
from voxwave.io.formats.shared.instruments import ReadOnlyFormat


class _Lif(ReadOnlyFormat):
    name = "lif"
    title = "a Leica LIF file"
    extensions = (".lif",)

    def recognises(self, start: bytes) -> bool:
        """An MRC file may start with the same numbers, but no XML follows them."""
        return start[:4] + start[8:9] + start[13:15] == b"\x70\0\0\0\x2a<\0"

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.lif.reader import open_lif

        return open_lif(self, reading)

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.lif.reader import image_names

        names = image_names(path)
        return names if len(names) > 1 else []


LIF = _Lif()
