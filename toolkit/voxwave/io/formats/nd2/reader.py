"""The frames of an ND2 file, each of which holds all channels, pixel by pixel.

nd2 hands out frames as views of a memory map, which would count as our memory, and kill the
process if the file shrank. So its inner reader is asked where they lie, and they are read by row.
"""

import math
import os
from contextlib import ExitStack
from typing import Any

import numpy as np

from voxwave.core.coordinates import Axis, Coordinate, Grid
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import MOST_PLANES, require_sane_expansion
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, as_slice, index_of, shape_of, slabs
from voxwave.io.buffers import SCRATCH_BYTES
from voxwave.io.contract import Format, Reading, Source
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.acquisitions import (
    RGB,
    Index,
    PlaneSource,
    frame_times,
    micrometres,
)
from voxwave.io.formats.shared.channel_colours import ramp
from voxwave.io.formats.shared.instruments import BoundedFile, load_library
from voxwave.io.plain_array import PlainArray, require_bytes

_DAMAGED = "the ND2 file is damaged or cut short"
_LETTERS = {"TimeLoop": "T", "NETimeLoop": "T", "XYPosLoop": "P", "ZStackLoop": "Z"}
#: What an axis of a frame measures in a line scan.
_TIME = 2
_TIMES_CHUNK = b"CustomData|AcqTimesCache!"


def open_nd2(found: Format, reading: Reading) -> Source:
    nd2 = load_library("nd2", "ND2")
    with ExitStack() as cleanup, damage_reported(_DAMAGED, "copy it again"):
        handle = cleanup.enter_context(BoundedFile(reading.file))
        source = _Nd2Source(cleanup.enter_context(nd2.ND2File(handle)), reading)
        source.format = found
        cleanup.pop_all()
    return source


class _Nd2Source(PlaneSource):
    def __init__(self, file: Any, reading: Reading) -> None:
        self._file = file
        self._reading = reading
        self._key = object()
        attributes = file.attributes
        if attributes.compressionType == "lossy":
            raise FormatError(
                "nd2 cannot decode lossy compression; export it from NIS-Elements as OME-TIFF"
            )
        loops = [loop for loop in file.experiment if loop.count > 1]
        counts = tuple(loop.count for loop in loops)
        if math.prod(counts) > MOST_PLANES:
            raise ValueError(f"it promises {math.prod(counts)} frames")
        offsets = file._rdr._frame_offsets
        self._frames = {
            index: (number, offsets[number])
            for number, index in enumerate(np.ndindex(*counts))
            if number in offsets
        }
        full = _description(file, loops)
        *_, self._channels, height, width, self._samples = full.shape
        self._is_compressed = attributes.compressionType == "lossless"
        self._stored = full.dtype.newbyteorder("<")
        row, odd_bytes = divmod(attributes.widthBytes, full.dtype.itemsize)
        if odd_bytes or row < width * self._channels * self._samples:
            raise ValueError("its rows are shorter than its width")
        self._frame_shape = (height, row)
        size = os.fstat(reading.file.fileno()).st_size
        frame_bytes = height * attributes.widthBytes
        require_sane_expansion(full.nbytes, size)
        grain = (1,) * len(full.shape)
        if self._is_compressed:
            grain = grain[:-4] + full.shape[-4:]
            self.grain_bytes = frame_bytes
        else:
            require_bytes(max(offsets.values(), default=0) + frame_bytes, size)
        super().__init__(full, grain, self._frames, reading.options)
        if len(offsets) > math.prod(counts):
            self.warnings += (
                f"it holds {len(offsets)} frames, of which only the {math.prod(counts)} that its "
                "experiment lists are read",
            )

    def _read_plane(self, index: Index, box: Box, out: HostArray) -> None:
        number, offset = self._frames[index]
        channels, rows, columns, samples = box
        if self._is_compressed:
            key = (self._key, number)
            frame = self._reading.cache.get(key, self.grain_bytes, lambda: self._decoded(number))
            out[...] = _channels_first(frame)[index_of(box)]
            return
        raw = PlainArray(self._reading.file.fileno(), offset, self._frame_shape, self._stored)
        depth = self._channels * self._samples
        if depth == 1:
            raw.read((rows, columns), out[0, :, :, 0])
            return
        for part in slabs((rows, columns), max(1, SCRATCH_BYTES // (depth * out.itemsize))):
            pixels = np.empty((*shape_of(part), self._channels, self._samples), out.dtype)
            components = range(part[1].start * depth, part[1].stop * depth)
            raw.read((part[0], components), pixels.reshape(len(pixels), -1))
            wanted = _channels_first(pixels)[as_slice(channels), :, :, as_slice(samples)]
            out[index_of((channels, *part, samples), box)] = wanted

    def _decoded(self, number: int) -> HostArray:
        with damage_reported(_DAMAGED, "copy it again"):
            frame: HostArray = self._file._rdr.read_frame(number)
        return frame

    def close(self) -> None:
        self._file.close()
        self._reading.file.close()


def _channels_first(pixels: HostArray) -> HostArray:
    """Turn Y, X, C, S into C, Y, X, S. Nikon stores colours with blue first."""
    turned = pixels.transpose(2, 0, 1, 3)
    return turned[..., ::-1] if pixels.shape[3] == 3 else turned


def _description(file: Any, loops: list[Any]) -> Description:
    attributes = file.attributes
    # nd2's digest of this fails on a channel that has neither a dye nor a filter.
    picture = file._rdr._cached_raw_metadata()
    planes = picture.get("sPicturePlanes", {})
    channels = list((planes.get("sPlaneNew") or planes.get("sPlane", {})).values())
    count = attributes.channelCount or 1
    samples, left_over = divmod(attributes.componentCount, count)
    if left_over:
        raise FormatError(
            "nd2 cannot read colour and grey channels in one file; "
            "split them in NIS-Elements, or use bioformats2raw FILE out.zarr"
        )
    dimensions: list[Axis] = []
    for place, loop in enumerate(loops):
        taken = [axis.letter for axis in dimensions]
        letter = next(one for one in _LETTERS.get(loop.type, "") + "UVWJK" if one not in taken)
        stride = math.prod(inner.count for inner in loops[place + 1 :])
        dimensions.append(Axis(letter, _coordinate(file, loop, letter, stride)))
    dimensions += [Axis("C"), _pixel_axis(picture, "Y"), _pixel_axis(picture, "X"), Axis("S")]
    shape = (*(loop.count for loop in loops), count, attributes.heightPx, attributes.widthPx)
    channels = channels if len(channels) == count else []
    names = tuple(str(one.get("sDescription", "")) for one in channels)
    colours = [(one.get("uiColor", 0) & 0xFFFFFF).to_bytes(3, "little") for one in channels]
    metadata = Metadata(
        # Without a channel axis, a name would pass for that of the red samples.
        channel_names=names if all(names) and (samples == 1 or count > 1) else (),
        channel_luts=tuple(map(ramp, colours)) if samples == 1 and all(map(any, colours)) else (),
        photometric=RGB if samples == 3 else None,
    )
    return Description((*shape, samples), np.dtype(file.dtype), tuple(dimensions), metadata)


def _pixel_axis(picture: dict[str, Any], letter: str) -> Axis:
    is_length = picture.get("bCalibrated") and picture.get(f"ePicture{letter}Axis") != _TIME
    return Axis(letter, micrometres(picture.get("dCalibration"), "um") if is_length else None)


def _coordinate(file: Any, loop: Any, letter: str, stride: int) -> Coordinate | None:
    if letter == "Z":
        grid = micrometres(abs(loop.parameters.stepUm), "um")
        return Grid(-grid.step, grid.unit) if grid and not loop.parameters.bottomToTop else grid
    if letter != "T":
        return None
    has_times = _TIMES_CHUNK in file._rdr.chunkmap
    milliseconds = file._rdr._cached_frame_times()[::stride][: loop.count] if has_times else []
    phases = getattr(loop.parameters, "periods", [loop.parameters])
    periods = {phase.periodMs for phase in phases}
    interval = periods.pop() / 1000 if len(periods) == 1 else None
    return frame_times([one / 1000 for one in milliseconds], loop.count, interval)
