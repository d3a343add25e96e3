"""TIFF in its dialects: plain, ImageJ, OME, GeoTIFF, and those of microscopes."""

from collections.abc import Sequence
from typing import Any

from voxwave.core.choices import DIALECTS
from voxwave.core.description import Description
from voxwave.core.regions import Shape
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.formats.tiff.extras import extras_of
from voxwave.io.sink import Sink
from voxwave.io.write_options import WriteOptions


class _Tiff(Format):
    name = "tiff"
    title = "a TIFF"
    extensions = (".tif", ".tiff", ".btf", ".tf8")
    in_folders = (*extensions, ".lsm", ".stk", ".svs", ".qptiff", ".scn", ".bif", ".eer")
    compressions = ("zlib", "zstd", "lzw")
    dialects = DIALECTS
    holds_nodata = True
    holds_coordinates = True
    complex_advice = (
        "viewers cannot open a complex TIFF; for that, use --spectrum magnitude --shift"
    )

    def recognises(self, start: bytes) -> bool:
        return start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"))

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.tiff.opening import open_tiff

        return open_tiff(reading, self)

    def create(self, output: Writing, description: Description) -> Sink:
        from voxwave.io.formats.tiff.dialect_choice import Target
        from voxwave.io.formats.tiff.sidecars import refuse_stale_sidecars
        from voxwave.io.formats.tiff.writer import tiff_sink

        refuse_stale_sidecars(output.name)
        target = Target.of(output.name, output.options.dialect)
        return tiff_sink(output.destination, target, description, output.options.compress)

    def grain(self, description: Description, options: WriteOptions) -> Shape | None:
        from voxwave.io.formats.tiff.compressed_writer import strip_shape
        from voxwave.io.formats.tiff.dialect_choice import arranged

        if options.compress == "none" or not description.shape:
            return None
        stored, order = arranged(description, options.dialect)
        return tuple(strip_shape(stored)[order.index(axis)] for axis in range(len(order)))

    def companions(self, path: str) -> Sequence[str]:
        from voxwave.io.formats.tiff.opening import files_of_set
        from voxwave.io.formats.tiff.sidecars import sidecars_of

        return [*files_of_set(path), *sidecars_of(path)]

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.tiff.inventory import several_series

        return several_series(path, self)

    def facts(self, description: Description) -> dict[str, Any]:
        from voxwave.io.formats.tiff.placement import placement_for

        is_placed = placement_for(description) is not None
        return {"dialect": "geotiff" if is_placed else extras_of(description).dialect}


TIFF = _Tiff()
