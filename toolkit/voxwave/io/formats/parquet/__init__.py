"""Tables in Parquet."""

from voxwave.core.description import Description
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.sink import Sink


class _Parquet(Format):
    name = "parquet"
    title = "a Parquet file"
    extensions = (".parquet", ".pq")
    compressions = ("zlib", "zstd")
    holds_columns = True
    holds_series = True

    def recognises(self, start: bytes) -> bool:
        return start.startswith(b"PAR1") and start[4:5] == b"\x15"  # as Thrift's first field is

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.parquet.reader import open_parquet

        return open_parquet(self, reading.file, reading.options)

    def import_writer(self) -> None:
        import voxwave.io.formats.parquet.writer  # noqa: F401

    def create(self, output: Writing, description: Description) -> Sink:
        from voxwave.io.formats.parquet.writer import ParquetSink

        return ParquetSink(output.destination, description, output.options.compress)

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        return None if len(result.shape) <= 2 else "array"

    def least_bytes(self, description: Description) -> int:
        return 0


PARQUET = _Parquet()
