"""The European Data Format for recordings such as EEG, and its 24-bit twin BDF, through edfio."""

import re
from typing import Any

from voxwave.core.description import Description
from voxwave.io.contract import Reading, Source
from voxwave.io.formats.shared.instruments import ReadOnlyFormat


class _Edf(ReadOnlyFormat):
    name = "edf"
    title = "an EDF file"
    extensions = (".edf", ".bdf")
    results_are = "dataset"

    def recognises(self, start: bytes) -> bool:
        """A table may start with a 0 and blanks too, but has no header's length on its line."""
        if not start.startswith((b"0       ", b"\xffBIOSEMI")) or b"\n" in start[:256]:
            return False
        length = re.fullmatch(rb" *(\d+)[ \0]*", start[184:192])
        return length is not None and int(length[1]) % 256 == 0

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.edf.reader import open_edf

        return open_edf(self, reading)

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.edf.reader import group_names

        names = group_names(path)
        return [f"the signals at {name}" for name in names] if len(names) > 1 else []

    def facts(self, description: Description) -> dict[str, Any]:
        metadata = description.metadata
        units = dict(metadata.extras or ())
        if metadata.unit or not units:
            return {}
        return {"units": [units.get(name, "") for name in metadata.channel_names]}


EDF = _Edf()
