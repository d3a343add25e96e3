"""Writing MRC2014. The header comes last, since it holds the values' range, mean and deviation."""

import math
from typing import Any, NamedTuple

import numpy as np

from voxwave.core.coordinates import Axis, Grid
from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.regions import Box, index_of, slabs, whole
from voxwave.core.units import Quantity
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Writing
from voxwave.io.formats.mrc.header import (
    AXIS_FIELDS,
    HEADER_BYTES,
    IMAGES,
    START_FIELDS,
    VOLUME,
    VOLUMES,
    MrcExtras,
    grids_of,
    letters_of,
    parse_header,
)
from voxwave.io.formats.shared.gzipped import ArrayFile
from voxwave.io.formats.shared.instruments import load_library
from voxwave.io.sink import Sink

#: The type that holds each of ours exactly. Programs disagree on whether bytes have a sign.
_STORED = {"b1": "i1", "u1": "u2"} | {one: one for one in ("i1", "i2", "u2", "f2", "f4", "c8")}
_LONGEST_AXIS = 2**31 - 1
# In steps, how far a start may lie from a whole index.
_TOLERANCE = 1e-3


def holds_type(dtype: DType) -> bool:
    return dtype.str[1:] in _STORED


def holds_axes(description: Description) -> bool:
    """Whether it is an image, a volume, or a stack of either."""
    names = description.names
    in_space = names if names[:1] in "zyx" else names[1:]
    return len(in_space) in (2, 3) and set(in_space) <= set("zyx")


class _Moments(NamedTuple):
    samples: int
    lowest: float
    highest: float
    mean: float
    #: The sum of the squared distances from the mean.
    spread: float


class MrcSink(Sink):
    def __init__(self, output: Writing, description: Description) -> None:
        self._stored = _stored_type(description)
        self._header, self._symmetry = self._new_header(description)
        offset = HEADER_BYTES + len(self._symmetry)
        self._file = ArrayFile(output, offset, description.shape, self._stored)
        self._moments: list[_Moments] = []
        self.is_parallel = True

    def write(self, box: Box, data: HostArray) -> None:
        with np.errstate(all="ignore"):
            values = np.ascontiguousarray(data, self._stored)
            if not holds_type(data.dtype) and not np.array_equal(values, data, equal_nan=True):
                raise FormatError(
                    f"MRC has no {data.dtype}, and {self._stored.name} would change some values; "
                    f"give --dtype {self._stored.name} to accept that, or write .tif"
                )
            if values.dtype.kind != "c":
                for part in slabs(whole(values.shape), SCRATCH_BYTES // 16):
                    self._moments.append(_moments(values[index_of(part)]))
        self._file.samples.write(box, values)

    def finish(self) -> None:
        if self._moments and np.isfinite(self._moments).all():
            counts, lowest, highest, means, spreads = np.array(self._moments).T
            mean = math.fsum(counts * means) / counts.sum()
            spread = math.fsum(spreads + counts * (means - mean) ** 2)
            self._header.dmin = lowest.min()
            self._header.dmax = highest.max()
            self._header.dmean = mean
            self._header.rms = math.sqrt(spread / counts.sum())
        self._file.finish(self._header.tobytes() + self._symmetry)

    def close(self) -> None:
        self._file.close()

    def _new_header(self, description: Description) -> tuple[Any, bytes]:
        """Return the header, and the extended one that follows it."""
        header = _blank_header()
        header.mode = load_library("mrcfile.utils", "MRC").mode_from_dtype(self._stored)
        axes = dict(zip(description.names.upper(), description.dimensions, strict=True))
        lengths = dict(zip(axes, description.shape, strict=True))
        in_space = [letter for letter in axes if letter in "XYZ"]
        letters = "".join([letter for letter in "XYZ" if letter not in axes] + in_space)
        *outer, header.ny, header.nx = description.shape
        header.nz = math.prod(outer)
        header.ispg = IMAGES if len(in_space) == 2 else VOLUME
        if len(outer) == 2:
            header.ispg = VOLUMES
            if letters[0] != "Z":
                raise FormatError("a stack of MRC volumes must have sections along z; write .tif")
        if len(in_space) == 2 and letters[0] != "Z" and outer:
            letters = "ZYX"  # Only mz can say that sections are separate images.
            axes = dict(zip("YX", description.dimensions[1:], strict=True))
            lengths = dict(zip("YX", description.shape[1:], strict=True))
        grids = {letter: self._grid(letter, axes[letter]) for letter in "XYZ" if letter in axes}
        for letter, field in zip(letters, AXIS_FIELDS, strict=True):
            header[field] = "XYZ".index(letter) + 1
            header[f"m{letter.lower()}"] = lengths.get(letter, 1)
            # Programs expect a voxel size for z even where there are only images.
            grid = grids.get(letter, grids[letters[-1]])
            header.cella[letter.lower()] = grid.step * lengths.get(letter, 1) if grid else 0
        placed = {letter: grid for letter, grid in grids.items() if grid}
        for letter, grid in placed.items():
            header.origin[letter.lower()] = grid.start
        extras = description.metadata.extras
        if not isinstance(extras, MrcExtras):
            return header, b""
        return header, _inherit(header, extras, placed)

    def _grid(self, letter: str, axis: Axis) -> Grid | None:
        spacing = axis.spacing
        if spacing is None or spacing.measures != "length":
            return None
        start = 0.0
        if axis.direction < 0:
            name = letter.lower()
            self.warnings += (
                f"positions fall along {name}, which MRC cannot say, so only their spacing is kept",
            )
        elif (first := axis.positions(1)) and first.unit:
            start = Quantity(float(first.values[0]), first.unit).to("angstrom")
        return Grid(spacing.to("angstrom"), "angstrom", start)


def _stored_type(description: Description) -> DType:
    shape = description.shape
    fits = description.size and max(math.prod(shape[:-2]), *shape, 0) <= _LONGEST_AXIS
    if not holds_axes(description) or not fits:
        raise FormatError(
            f"MRC holds an image, a volume or a stack of either, not axes {description.axes} of "
            f"shape {shape}; take a part with --slice, or write .tif"
        )
    dtype = description.dtype
    if dtype.kind not in "biufc":
        raise FormatError(f"MRC holds numbers, not {dtype}; write .npy or .csv")
    return np.dtype("<" + _STORED.get(dtype.str[1:], "c8" if dtype.kind == "c" else "f4"))


def _blank_header() -> Any:
    fields = load_library("mrcfile.dtypes", "MRC").HEADER_DTYPE
    header = np.zeros((), fields.newbyteorder("<")).view(np.recarray)
    header.map = b"MAP "
    header.machst = load_library("mrcfile.utils", "MRC").machine_stamp_from_byte_order("<")
    header.nversion = 20141
    header.cellb = (90, 90, 90)
    # A range that runs backwards says that the statistics are unknown.
    header.dmax = -1
    header.dmean = -2
    header.rms = -1
    return header


def _inherit(header: Any, extras: MrcExtras, grids: dict[str, Grid]) -> bytes:
    """Keep the input's cell and first indices while the grid fits them. Return its symmetry."""
    before = parse_header(extras.header)
    if all(0 < angle < 180 for angle in before["cellb"].item()):
        header.cellb = before["cellb"].item()
    old = grids_of(before)
    if len(grids) < 3 or len(old) < 3 or letters_of(before) != letters_of(header):
        return b""
    if any(before["origin"].item()):
        if all(math.isclose(grids[one].start, old[one].start) for one in grids):
            for field in START_FIELDS:
                header[field] = before[field]
        return b""
    indices = [grids[letter].start / grids[letter].step for letter in letters_of(header)]
    if any(abs(index - round(index)) > _TOLERANCE or abs(index) > 2**30 for index in indices):
        return b""
    header.origin = (0, 0, 0)
    for field, index in zip(START_FIELDS, indices, strict=True):
        header[field] = round(index)
    is_crystal = VOLUME < before["ispg"] < VOLUMES and header.ispg == VOLUME
    if not is_crystal or not all(math.isclose(grids[one].step, old[one].step) for one in grids):
        return b""
    for field in "mx", "my", "mz", "cella", "ispg":
        header[field] = before[field].item()
    header.nsymbt = len(extras.symmetry)
    header.exttyp = b"CCP4"
    return extras.symmetry


def _moments(values: HostArray) -> _Moments:
    wide = values.astype(np.float64).ravel()
    mean = wide.mean()
    wide -= mean
    spread = np.einsum("i,i", wide, wide)
    return _Moments(wide.size, float(values.min()), float(values.max()), mean, spread)
