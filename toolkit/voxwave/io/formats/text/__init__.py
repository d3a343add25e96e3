"""Tables in text: CSV, TSV, and columns between spaces."""

import re

from voxwave.core.description import Description
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.sink import Sink

_UNICODE_MARKS = (b"\xff\xfe", b"\xfe\xff", b"\0\0\xfe\xff")


class _Text(Format):
    has_signature = False
    is_text = True
    holds_columns = True
    holds_series = True

    def __init__(self, name: str, delimiter: str, *more_extensions: str) -> None:
        self.name = name
        self.title = f"a {name.upper()} file"
        self._delimiter = delimiter
        self.extensions = (f".{name}", *more_extensions)

    def recognises(self, start: bytes) -> bool:
        is_binary = re.search(rb"[\0-\x08\x0e-\x19\x1c-\x1f]", start[:512])
        return start.startswith(_UNICODE_MARKS) or not is_binary

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.text.reader import open_text

        return open_text(reading.file, reading.path, reading.options.text, reading.options.table)

    def import_writer(self) -> None:
        import numpy.ma  # noqa: F401 - PyArrow asks for it at its first array

        import voxwave.io.formats.text.writer  # noqa: F401

    def create(self, output: Writing, description: Description) -> Sink:
        from voxwave.io.formats.text.writer import TextSink

        return TextSink(output.destination, description, self._delimiter)

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        return None if len(result.shape) <= 2 else "array"


CSV = _Text("csv", ",")
TSV = _Text("tsv", "\t")
TXT = _Text("txt", " ", ".dat")
# Such a file is more often a note than a table.
TXT.in_folders = ()
