"""Zeiss's CZI files, through pylibCZIrw."""

from voxwave.io.contract import Reading, Source
from voxwave.io.formats.shared.instruments import ReadOnlyFormat


class _Czi(ReadOnlyFormat):
    name = "czi"
    title = "a Zeiss CZI file"
    extensions = (".czi",)

    def recognises(self, start: bytes) -> bool:
        return start.startswith(b"ZISRAWFILE")

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.czi.reader import open_czi

        return open_czi(self, reading)

    def several_arrays(self, path: str) -> list[str]:
        from voxwave.io.formats.czi.reader import scene_numbers

        numbers = scene_numbers(path)
        return [f"scene {number}" for number in numbers] if len(numbers) > 1 else []


CZI = _Czi()
