"""What PNG and JPEG share: a plane that is decoded at the first read, or encoded at the end."""

import os
import threading
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from typing import IO

import numpy as np

from voxwave.core.description import Description
from voxwave.core.dtypes import DType
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory
from voxwave.core.metadata import Metadata
from voxwave.core.planes import plane_axes, plane_of, stack_error
from voxwave.core.regions import Box, format_shape, index_of
from voxwave.core.units import Quantity
from voxwave.io.contract import Format, Source
from voxwave.io.damage import damage_reported
from voxwave.io.formats.pictures.exif import swaps_axes, upright
from voxwave.io.sink import Sink

#: TIFF's numbers for what the samples of a pixel mean, which ``Metadata`` uses too.
GREY = 1
RGB = 2
CMYK = 5
ALPHA = 2


class PictureFormat(Format):
    axis_order = "YX"
    # Few results fit a picture's types, and a JPEG would lose more each time.
    is_written_back = False
    results_are = "image"
    longest_side: int
    #: The names of the types that it holds, and the numbers of samples that a pixel may have.
    types: Collection[str]
    sample_counts: Collection[int]

    def least_bytes(self, description: Description) -> int:
        return description.nbytes // 1000

    def damage(self) -> AbstractContextManager[None]:
        return damage_reported(
            f"the {self.name.upper()} file is damaged or cut short", "copy or export it again"
        )

    def plane_for(self, image: Description) -> Description:
        """Describe what a file holds of an image, or raise if it cannot hold its values."""
        axes = plane_axes(image)
        plane = plane_of(image, axes)
        problem = self._problem(plane)
        if error := stack_error(image, axes):
            error.needs_figure = problem is not None
            raise error
        if problem:
            raise FormatError(f"{self.title} {problem}")
        if max(plane.shape) > self.longest_side:
            raise FormatError(
                f"{self.title} has at most {self.longest_side} pixels a side, not "
                f"{format_shape(plane.shape)}; write .tif"
            )
        return plane

    def _problem(self, plane: Description) -> str | None:
        draw = "or draw a figure, with convert --colors, --range, --scale-bar or --outlines"
        if len(plane.shape) > 2:
            is_colour = plane.axes[2] != "C" and plane.metadata.photometric != CMYK
            if not is_colour or plane.shape[2] not in self.sample_counts:
                return (
                    f"cannot hold these {plane.shape[2]} channels; write .tif, take one with "
                    f"--slice {plane.names[2]}=0, {draw}"
                )
            if plane.dtype == bool:
                return "holds a mask of only one channel; write .tif, or give --dtype uint8"
        stored = plane.metadata.stored_dtype
        is_widened = plane.metadata.nodata is not None and plane.dtype.kind == "f"
        if is_widened and stored is not None and stored.name in self.types:
            return (
                "cannot mark missing samples; write .tif, give them a value with calc --expr "
                f"'where(isnan(x), 0, x)' --dtype {stored}, {draw}"
            )
        if plane.dtype.name not in self.types:
            widest = "uint16" if "uint16" in self.types else "uint8"
            return (
                f"cannot hold {plane.dtype} values; write .tif, round and clip them with "
                f"--dtype {widest}, {draw}"
            )
        return None


def content_of(file: IO[bytes]) -> bytes:
    """Return all of a file, and close it."""
    with file:
        require_memory(os.fstat(file.fileno()).st_size, "reading the picture")
        return file.read()


def described(
    size: tuple[int, int],
    samples: int,
    dtype: DType,
    spacing: tuple[Quantity | None, Quantity | None],
    orientation: int,
    is_cmyk: bool = False,
) -> Description:
    """Describe a picture as it is shown, from its height and width as they are stored."""
    if swaps_axes(orientation):
        size = size[::-1]
        spacing = spacing[::-1]
    if samples == 1:
        return Description.labelled(size, dtype, "YX", spacing)
    if is_cmyk:
        metadata = Metadata(photometric=CMYK)
    else:
        alpha = (ALPHA,) if samples in (2, 4) else ()
        metadata = Metadata(photometric=RGB if samples > 2 else GREY, extra_samples=alpha)
    return Description.labelled((*size, samples), dtype, "YXS", (*spacing, None), metadata)


class PictureSource(Source):
    def __init__(
        self,
        own: PictureFormat,
        description: Description,
        decode: Callable[[], HostArray],
        orientation: int,
    ) -> None:
        self.format = own
        self.description = description
        self.grain = description.shape
        self.grain_bytes = description.nbytes
        self._damage = own.damage
        self._decode = decode
        self._orientation = orientation
        self._pixels: HostArray | None = None
        self._lock = threading.Lock()

    def read(self, box: Box, out: HostArray) -> None:
        with self._lock:
            if self._pixels is None:
                require_memory(2 * self.grain_bytes, "decoding the picture")
                with self._damage():
                    decoded = upright(self._decode(), self._orientation)
                    self._pixels = decoded.reshape(self.grain)
            pixels = self._pixels
        out[...] = pixels[index_of(box)]

    def close(self) -> None:
        self._pixels = None


class PictureSink(Sink):
    is_parallel = True

    def __init__(
        self, file: IO[bytes], image: Description, encode: Callable[[HostArray], list[bytes]]
    ) -> None:
        """``encode`` gets the plane with its channels last, and gives the parts of the file."""
        require_memory(3 * image.nbytes, "encoding the picture")
        self._file = file
        self._encode = encode
        axes = plane_axes(image)
        ordered = np.empty([image.shape[axis] for axis in axes.order], image.dtype)
        self._plane = ordered[(0,) * len(axes.others)]
        self._image = ordered.transpose(np.argsort(axes.order))

    def write(self, box: Box, data: HostArray) -> None:
        self._image[index_of(box)] = data

    def finish(self) -> None:
        self._file.writelines(self._encode(self._plane))
        self._file.flush()
