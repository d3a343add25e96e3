"""NIfTI-1 and NIfTI-2 in one file, gzipped or not, through nibabel."""

from voxwave.core.description import Description
from voxwave.io.contract import Format, Reading, Source, Writing
from voxwave.io.formats.shared.gzipped import unpacked_start
from voxwave.io.sink import Sink


class _Nifti(Format):
    name = "nifti"
    title = "a NIfTI file"
    extensions = (".nii", ".nii.gz")
    compressions = ("zlib",)
    holds_one_scale = True
    axis_order = "TZYX"

    def recognises(self, start: bytes) -> bool:
        header = unpacked_start(start, 348)
        if header[344:] == b"n+1\0" or header[4:8] == b"n+2\0":
            return True
        # The signature of a header that is cut short is missing, but its length comes first.
        return len(header) < 348 and header[:4] in (b"\x5c\1\0\0", b"\0\0\1\x5c")

    def open(self, reading: Reading) -> Source:
        from voxwave.io.formats.nifti.reader import NiftiSource

        return NiftiSource(self, reading)

    def create(self, output: Writing, description: Description) -> Sink:
        from voxwave.io.formats.nifti.writer import NiftiSink

        return NiftiSink(output, description)

    def stand_in(self, result: Description, is_piped: bool) -> str | None:
        # Only a TIFF has room for the record that inverts a spectrum.
        is_volume = len(result.shape) > 1 and not result.metadata.table
        return None if is_volume and not (is_piped and result.metadata.spectrum) else "image"

    def least_bytes(self, description: Description) -> int:
        return description.size


NIFTI = _Nifti()
