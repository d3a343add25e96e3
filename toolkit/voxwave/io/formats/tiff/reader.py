"""Reading one series of a TIFF by region. tifffile finds the pages and decodes their segments."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_memory, require_sane_expansion
from voxwave.core.regions import Box, Shape, ceil_div, index_of, intersect, shape_of
from voxwave.io.cache import Repeats, SegmentCache
from voxwave.io.contract import Format, Source, stamp
from voxwave.io.formats.tiff.damage import damaged
from voxwave.io.formats.tiff.metadata import describe
from voxwave.io.formats.tiff.strips import decode_plain_strips
from voxwave.io.plain_array import PlainArray, read_exactly, require_bytes
from voxwave.system.parallel import in_parallel
from voxwave.system.session import cores

# A page is (separate samples, depth, rows, columns, interleaved samples), as in tifffile.
_PAGE_DIMENSIONS = 5
# Segments go to the threads in batches, so that their list stays short however many there are.
_BATCH = 4096
_BAND_BYTES_A_CORE = 2**16
_LEAST_BAND_BYTES = 2**18
_MOST_BAND_BYTES = 2**20
# Past the cache, several bands are decoded at a time, since each call holds Python's lock a while.
_MOST_RUN_BYTES = 2**22
# By the code of a compression: none, LZW, Deflate twice, and PackBits.
_MOST_EXPANSION = {1: 1, 5: 2**12, 8: 1032, 32946: 1032, 32773: 64}


def _segment_shape(keyframe: Any) -> Shape:
    if keyframe.is_tiled:
        extent = (keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth)
    else:
        rows = min(keyframe.rowsperstrip or keyframe.imagelength, keyframe.imagelength)
        extent = (1, rows, keyframe.imagewidth)
    return (1, *extent, keyframe.shaped[-1])


class _Page(NamedTuple):
    #: None for the input itself; otherwise another file of its set.
    path: str | None
    offsets: tuple[int, ...]
    sizes: tuple[int, ...]
    keyframe: Any
    jpeg_tables: bytes | None
    #: Whether it is stored as a plain array, at the first offset.
    is_raw: bool


class TiffSource(Source):
    def __init__(
        self, file: IO[bytes], tiff: Any, series: Any, cache: SegmentCache, file_format: Format
    ) -> None:
        self.format = file_format
        self._file = file
        self._tiff = tiff
        self._cache = cache
        self._identity = object()
        self.description = describe(tiff, series)
        shape = self.description.shape
        keyframe = series.keyframe
        if not self.description.size:
            raise damaged("its image is empty")
        self.grain = (1,) * len(shape)
        self._stored = self.description.dtype.newbyteorder(keyframe.parent.byteorder)
        self._transform = series.transform
        self._whole: PlainArray | None = None
        if keyframe.parent is tiff and not self._transform and series.dataoffset is not None:
            size = os.fstat(file.fileno()).st_size
            require_bytes(series.dataoffset + self.description.nbytes, size)
            self._whole = PlainArray(file.fileno(), series.dataoffset, shape, self._stored)
            return
        self._page_shape = tuple(keyframe.shaped)
        self._pages = [self._checked(page) for page in series]
        paths = {page.path for page in self._pages if page.path}
        self.stamps = {path: stamp(path) for path in paths}
        packed = os.fstat(file.fileno()).st_size + sum(map(os.path.getsize, paths))
        require_sane_expansion(self.description.nbytes, packed)
        self._leading, self._page_axes = self._match_axes()
        segment = _segment_shape(keyframe)
        self._grid = [ceil_div(n, s) for n, s in zip(self._page_shape, segment, strict=True)]
        # Small strips are decoded and cached in bands, or Python would take longer than the codec.
        segment_bytes = math.prod(segment) * self._stored.itemsize
        band = min(max(_BAND_BYTES_A_CORE * cores(), _LEAST_BAND_BYTES), _MOST_BAND_BYTES)
        self._band = 1 if keyframe.is_tiled else min(band // segment_bytes, self._grid[2]) or 1
        self._cell_shape = (*segment[:2], segment[2] * self._band, *segment[3:])
        #: Only where strips may go straight to their place, since the cache could not hold all.
        self._repeats = None
        if coded := [page for page in self._pages if not page.is_raw]:
            if any(len(page.offsets) < math.prod(self._grid) for page in coded):
                raise damaged("a page has too few strips or tiles")
            if any(_segment_shape(page.keyframe) != segment for page in coded):
                raise FormatError("its planes are cut into strips or tiles of different sizes")
            self.grain_bytes = math.prod(self._cell_shape) * self._stored.itemsize
            grain = {axis: self._cell_shape[part] for part, axis in self._page_axes.items()}
            self.grain = tuple(grain.get(axis, 1) for axis in range(len(shape)))
            self._bands = ceil_div(self._grid[2], self._band)
            self._run = min(_MOST_RUN_BYTES, cache.capacity // (2 * cores())) // self.grain_bytes
            is_plain = not (keyframe.is_tiled or self._transform) and self._grid[:2] == [1, 1]
            if is_plain and self._run and self.description.nbytes > cache.capacity:
                self._repeats = Repeats(len(self._pages) * self._bands)

    def _checked(self, page: Any) -> _Page:
        if page is None:
            raise damaged("some of its planes are missing")
        keyframe = page.keyframe
        handle = page.parent.filehandle
        if tuple(keyframe.shaped) != self._page_shape:
            raise damaged("its planes differ in shape")
        offsets = page.dataoffsets
        sizes = page.databytecounts
        is_raw = page.is_final and not self._transform and page.dtype == self.description.dtype
        is_raw = is_raw and page.parent.byteorder == self._tiff.byteorder
        ends = [offsets[0] + page.nbytes] if is_raw else map(sum, zip(offsets, sizes, strict=True))
        require_bytes(max(ends), handle.size)
        # GDAL leaves out tiles that hold only nodata. Anywhere else, a gap is a failed write.
        if not (all(offsets) and (is_raw or all(sizes))):
            if not (keyframe.is_geotiff or "GDAL_NODATA" in keyframe.tags):
                raise damaged("some strips or tiles were never written")
            is_raw = False
        elif not is_raw and keyframe.compression in _MOST_EXPANSION:
            promised = (
                math.prod(self._page_shape) * int(np.asarray(keyframe.bitspersample).min()) // 8
            )
            # Subsampled colour stores as little as three eighths of what it means.
            require_bytes(promised // 3 // _MOST_EXPANSION[keyframe.compression], sum(sizes))
        path = None if page.parent is self._tiff else handle.path
        return _Page(path, offsets, sizes, keyframe, page.jpegtables, is_raw)

    def _match_axes(self) -> tuple[int, dict[int, int]]:
        """Return how many leading axes count pages, and the axis for each dimension of a page."""
        shape = self.description.shape
        parts = [part for part, length in enumerate(self._page_shape) if length > 1]
        axes = [axis for axis, length in enumerate(shape) if length > 1]
        axes = axes[len(axes) - len(parts) :]
        leading = axes[0] if axes else len(shape)
        if [shape[axis] for axis in axes] != [self._page_shape[part] for part in parts]:
            raise FormatError(f"pages of {self._page_shape} do not make an array of {shape}")
        if math.prod(shape[:leading]) != len(self._pages):
            raise damaged(f"it has {len(self._pages)} of {math.prod(shape[:leading])} planes")
        return leading, dict(zip(parts, axes, strict=True))

    def read(self, box: Box, out: HostArray) -> None:
        if self._whole:
            self._whole.read(box, out)
            return
        axes = self._page_axes
        part = tuple(box[axes[p]] if p in axes else range(1) for p in range(_PAGE_DIMENSIONS))
        cells = [
            range(span.start // size, (span.stop - 1) // size + 1)
            for span, size in zip(part, self._cell_shape, strict=True)
        ]

        def pieces() -> Iterator[Callable[[], None]]:
            for index in itertools.product(*box[: self._leading]):
                number = 0
                for position, length in zip(index, self.description.shape, strict=False):
                    number = number * length + position
                place: Any = (*(i - span.start for i, span in zip(index, box, strict=False)), ...)
                # Only axes of length 1 come and go, so this is a view.
                target = out[place].reshape(shape_of(part))
                if self._pages[number].is_raw:
                    yield partial(self._read_piece, number, None, part, target)
                elif self._passes_cache(number, cells[2], part, target):
                    for start in range(0, len(cells[2]), self._run):
                        bands = cells[2][start : start + self._run]
                        yield partial(self._read_bands, number, bands, part, target)
                else:
                    for cell in itertools.product(*cells):
                        yield partial(self._read_piece, number, cell, part, target)

        remaining = pieces()
        while batch := list(itertools.islice(remaining, _BATCH)):
            in_parallel(lambda piece: piece(), batch)

    def _passes_cache(self, number: int, bands: range, part: Box, out: HostArray) -> bool:
        """Whether these bands of a page are best decoded straight into ``out``."""
        if not self._repeats:
            return False
        first = number * self._bands
        height = self._cell_shape[2]
        return (
            self._repeats.are_rare(range(first + bands.start, first + bands.stop))
            and part[2]
            == range(bands.start * height, min(bands.stop * height, self._page_shape[2]))
            and out.shape[3:] == self._page_shape[3:]
            and out.flags.c_contiguous
            and out.dtype == self._pages[number].keyframe.dtype
        )

    def _read_bands(self, number: int, bands: range, part: Box, out: HostArray) -> None:
        """Decode whole bands into their rows of ``out``. Unusual ones take the usual way."""
        page = self._pages[number]
        strips = slice(bands.start * self._band, min(bands.stop * self._band, self._grid[2]))
        places = list(zip(page.offsets[strips], page.sizes[strips], strict=True))
        top = bands.start * self._cell_shape[2] - part[2].start
        rows = out[0, 0, top : top + len(bands) * self._cell_shape[2]]
        with self._opened(page) as file:
            decoded = decode_plain_strips(page.keyframe, places, strips.start, file.fileno(), rows)
        if decoded is None:
            for band in bands:
                self._read_piece(number, (0, 0, band, 0, 0), part, out)

    def _read_piece(
        self, number: int, cell: tuple[int, ...] | None, part: Box, out: HostArray
    ) -> None:
        """Copy what one cell, or a whole raw page, holds of ``part``."""
        page = self._pages[number]
        if cell is None:
            with self._opened(page) as file:
                PlainArray(file.fileno(), page.offsets[0], self._page_shape, self._stored).read(
                    part, out
                )
            return
        held = tuple(range(c * n, (c + 1) * n) for c, n in zip(cell, self._cell_shape, strict=True))
        key = (self._identity, number, cell)
        segment = self._cache.get(key, self.grain_bytes, lambda: self._decode_cell(page, cell))
        common = intersect(held, part)
        values = segment[index_of(common, held)]
        if values.shape != shape_of(common):
            raise damaged("a strip or tile is too small")
        out[index_of(common, part)] = values

    def _decode_cell(self, page: _Page, cell: tuple[int, ...]) -> HostArray:
        """Decode a tile, or a band of strips."""
        require_memory(2 * self.grain_bytes, "decoding one strip or tile")
        row = cell[2] * self._band
        first = int(np.ravel_multi_index((*cell[:2], row, *cell[3:]), self._grid))
        indices = range(first, first + min(self._band, self._grid[2] - row))
        with self._opened(page) as file:
            places = [(page.offsets[index], page.sizes[index]) for index in indices]
            if not self._transform:
                band = decode_plain_strips(page.keyframe, places, row, file.fileno())
                if band is not None:
                    return band
            segments = [self._decode(page, index, file.fileno()) for index in indices]
        return segments[0] if len(segments) == 1 else np.concatenate(segments, axis=2)

    def _decode(self, page: _Page, index: int, fd: int) -> HostArray:
        if not (page.offsets[index] and page.sizes[index]):
            fill = self.description.metadata.nodata or 0
            return np.full(_segment_shape(page.keyframe), fill, self.description.dtype)
        encoded = bytearray(page.sizes[index])
        read_exactly(fd, memoryview(encoded), page.offsets[index])
        keyframe = page.keyframe
        try:
            options = {"jpegtables": page.jpeg_tables, "jpegheader": keyframe.jpegheader}
            segment = keyframe.decode(encoded, index, **options)[0]
        except Exception as error:  # each codec has its own
            if "imagecodecs" in str(error) and "require" in str(error):
                raise FormatError(f"{error}; run pip install imagecodecs") from error
            raise damaged(f"cannot decode it: {error}") from error
        return np.asarray(self._transform(segment) if self._transform else segment)[None]

    def _opened(self, page: _Page) -> Any:
        return nullcontext(self._file) if page.path is None else open(page.path, "rb", buffering=0)

    def close(self) -> None:
        self._tiff.close()
        self._file.close()
