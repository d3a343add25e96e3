"""An MRC file's array, in the order in which it is stored, with each axis under its true letter."""

from typing import Any

import numpy as np

from voxwave.core.coordinates import Axis
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box
from voxwave.io.contract import Format, Reading, Source
from voxwave.io.damage import damage_reported
from voxwave.io.formats.mrc.header import (
    HEADER_BYTES,
    IMAGES,
    VOLUME,
    VOLUMES,
    MrcExtras,
    grids_of,
    letters_of,
    parse_header,
)
from voxwave.io.formats.shared.gzipped import StoredArray, read_start
from voxwave.io.formats.shared.instruments import load_library
from voxwave.io.plain_array import require_bytes

_UNREAD_MODES = {3: "complex integers", 16: "colours", 101: "4-bit samples"}
_IMOD_STAMP = 1146047817
# Where IMOD's stamp and flags lie in the field extra2.
_IMOD_OFFSET = 40
_MOST_SYMMETRY_BYTES = 2**16


class MrcSource(Source):
    def __init__(self, found: Format, reading: Reading) -> None:
        utils = load_library("mrcfile.utils", "MRC")
        self.format = found
        data = read_start(reading.file, HEADER_BYTES)
        require_bytes(HEADER_BYTES, len(data))
        header = parse_header(data)
        if content := _UNREAD_MODES.get(int(header["mode"])):
            raise FormatError(
                f"mrcfile cannot read {content}; convert it, as with IMOD's newstack -mode 2"
            )
        with damage_reported("the MRC header is damaged"):
            dtype = _with_sign(utils.dtype_from_mode(int(header["mode"])), header)
            shape = utils.data_shape_from_header(np.array(header).view(np.recarray))
            extended = int(header["nsymbt"])
            is_whole = len(shape) < 4 or shape[0] * shape[1] == header["nz"]
            if min(*shape, extended) < 0 or not is_whole:
                raise ValueError(f"shape {shape}")
        stored = dtype.newbyteorder(header.dtype["mode"].byteorder)
        self._samples = StoredArray(reading, HEADER_BYTES + extended, shape, stored)
        letters = _letters(header, len(shape), reading.path or "")
        grids = grids_of(header)
        symmetry = b""
        if VOLUME < header["ispg"] < VOLUMES and extended <= _MOST_SYMMETRY_BYTES:
            symmetry = read_start(reading.file, HEADER_BYTES + extended)[HEADER_BYTES:]
        dimensions = tuple(Axis(letter, grids.get(letter)) for letter in letters)
        metadata = Metadata(extras=MrcExtras(data, symmetry))
        self.description = Description(shape, dtype, dimensions, metadata)
        self.grain = (1,) * len(shape)

    def read(self, box: Box, out: HostArray) -> None:
        self._samples.read(box, out)

    def close(self) -> None:
        self._samples.close()


def _letters(header: Any, rank: int, path: str) -> str:
    """Label separate images T, so that they are not mixed. IMOD's volumes share their group."""
    letters = letters_of(header)
    is_stack = path.lower().endswith(".mrcs") or (header["ispg"] == IMAGES and header["mz"] <= 1)
    return f"T{letters[1:]}" if rank == 3 and is_stack else f"T{letters}"[-rank:]


def _with_sign(dtype: DType, header: Any) -> DType:
    """Bytes are signed since 2014. IMOD flags which its own are, and others show it by range."""
    if dtype != np.int8:
        return dtype
    integers = header.dtype["mode"]
    stamp, flags = np.frombuffer(header["extra2"].tobytes(), integers, 2, _IMOD_OFFSET)
    if stamp == _IMOD_STAMP:
        is_unsigned = not flags & 1
    else:
        is_unsigned = header["dmin"] >= 0 and header["dmax"] > 127
    return np.dtype(np.uint8) if is_unsigned else dtype
