"""Zarr stores, with OME-Zarr's metadata."""

from voxwave.core.description import Description
from voxwave.io.contract import Reading, Source, StoreFormat, Writing
from voxwave.io.formats.zarr import nodes
from voxwave.io.sink import Sink


class _Zarr(StoreFormat):
    name = "zarr"
    title = "a Zarr store"
    extensions = (".zarr",)
    compressions = ("zlib", "zstd")
    documents = nodes.DOCUMENTS
    holds_nodata = True
    holds_rate = True

    def is_valid(self, path: str) -> bool:
        return nodes.is_store(path)

    def unpacked_bytes(self, path: str) -> int:
        return nodes.unpacked_bytes(path)

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.zarr.choosing import open_store

        assert reading.path
        options = reading.options
        return open_store(reading.path, options.select, reading.cache, options.unscale)

    def create(self, output: Writing, description: Description) -> Sink:
        from voxwave.io.formats.zarr.pyramid import Levels
        from voxwave.io.formats.zarr.writer import create_store

        chunks = output.chunks or self.chunks(description, output.options.chunks, None)
        return create_store(
            output.folder,
            description,
            chunks,
            output.options.compress,
            Levels(output.options.levels, output.options.downsample),
        )

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.zarr.inventory import list_contents

        names = list_contents(path)
        return names if len(names) > 1 else []

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        if not is_piped:
            return None
        is_image = result.names.rstrip("s").endswith("yx") and result.dtype.kind in "biufc"
        return "image" if is_image and result.size else "array"


ZARR = _Zarr()
