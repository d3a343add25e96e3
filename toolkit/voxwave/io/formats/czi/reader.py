"""One scene of a CZI file, at its finest level. The library joins the tiles of a mosaic."""

import math
import os
from collections import defaultdict
from contextlib import ExitStack, closing
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

import numpy as np

from voxwave.core.coordinates import Axis, Coordinate
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.limits import require_sane_expansion, require_sane_shape
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, as_slice, format_shape, index_of, pieces
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.acquisitions import (
    RGB,
    Index,
    PlaneSource,
    frame_times,
    micrometres,
)
from voxwave.io.formats.shared.channel_colours import ramp
from voxwave.io.formats.shared.instruments import load_library, path_of

_DAMAGED = "the CZI file is damaged or cut short"
_CONVERT = "convert it, as with bioformats2raw FILE out.zarr"
#: Each of Zeiss's dimensions in our order, with our letter. I would mean an unlabelled axis.
_LETTERS = {"T": "T", "B": "B", "V": "V", "R": "R", "I": "L", "H": "H", "Z": "Z", "C": "C"}
_PIXEL_TYPES = {
    **dict.fromkeys(("Gray8", "Bgr24"), "uint8"),
    **dict.fromkeys(("Gray16", "Bgr48"), "uint16"),
    **dict.fromkeys(("Gray32Float", "Bgr96Float"), "float32"),
}
# The library holds two copies of what it is asked for.
_PIXELS_A_CALL = 2**22


class _Tile(NamedTuple):
    #: On each dimension of ``_LETTERS``, as the file counts, which need not be from 0.
    plane: Index
    x: int
    y: int
    width: int
    height: int
    pixel_type: str


class _Scene:
    def __init__(self, tiles: list[_Tile]) -> None:
        self.pixel_types = {tile.plane: tile.pixel_type for tile in tiles}
        #: The numbers that the file gives the planes, on each dimension.
        self.numbers: list[Any] = [sorted(set(on)) for on in zip(*self.pixel_types, strict=True)]
        for place, dimension in enumerate(_LETTERS):
            if dimension in "TZ":  # A gap must not move the planes after it.
                self.numbers[place] = range(self.numbers[place][0], self.numbers[place][-1] + 1)
        self.left = min(tile.x for tile in tiles)
        self.top = min(tile.y for tile in tiles)
        self.width = max(tile.x + tile.width for tile in tiles) - self.left
        self.height = max(tile.y + tile.height for tile in tiles) - self.top
        self.tile = (max(tile.height for tile in tiles), max(tile.width for tile in tiles))
        self.samples = 3 if any("Bgr" in one for one in self.pixel_types.values()) else 1
        self.shape = (*map(len, self.numbers), self.height, self.width, self.samples)

    def numbers_on(self, dimension: str) -> Any:
        return self.numbers[list(_LETTERS).index(dimension)]


def _opened(file: IO[bytes], cache_bytes: int) -> Any:
    czi = load_library("pylibCZIrw.czi", "CZI")
    cache = czi.CacheOptions(max_memory_usage=cache_bytes)
    return czi.CziReader(path_of(file), cache_options=cache)


def _scenes(reader: Any) -> dict[int | None, _Scene]:
    """Return them by number. A file that knows no scenes has one under None."""
    tiles: dict[int | None, list[_Tile]] = defaultdict(list)

    def note(_: int, block: Any) -> bool:
        area = block.logicalRect
        stored = block.physicalSize
        if (area.w, area.h) == (stored.w, stored.h):  # Others are coarser levels.
            place = block.coordinate.to_dict()
            plane = tuple(place.get(dimension, 0) for dimension in _LETTERS)
            tile = _Tile(plane, area.x, area.y, area.w, area.h, block.pixelType.name)
            tiles[place.get("S")].append(tile)
        return True

    reader.enumerate_subblocks(note)
    return {number: _Scene(tiles[number]) for number in sorted(tiles, key=lambda one: one or 0)}


def scene_numbers(path: str) -> list[int | None]:
    with open(path, "rb") as file, closing(_opened(file, 0)) as reader:
        return list(_scenes(reader))


def open_czi(found: Format, reading: Reading) -> Source:
    with ExitStack() as cleanup, damage_reported(_DAMAGED, "copy it again"):
        reader = cleanup.enter_context(closing(_opened(reading.file, reading.cache.capacity // 4)))
        scenes = _scenes(reader)
        if not scenes:
            raise FormatError(f"the file holds no image at its own pixel size; {_CONVERT}")
        xml = ElementTree.fromstring(reader.raw_metadata or "<ImageDocument/>")
        listed = xml.iterfind("Metadata/Information/Image/Dimensions/S/Scenes/Scene")
        names = {scene.get("Index"): scene.get("Name", "") for scene in listed}
        numbers = {str(number or 0): number for number in scenes}
        contents = {key: _summary(names.get(key, ""), scenes[numbers[key]]) for key in numbers}
        select = reading.options.select
        named = [key for key in numbers if select and names.get(key) == select]
        if select not in contents and len(named) == 1:
            select = named[0]
        key = choose_array(select, contents, list(contents))
        source = _CziSource(reader, numbers[key], scenes[numbers[key]], xml, reading)
        source.format = found
        if len(contents) > 1:
            source.contents = contents
            source.selected = key
        cleanup.pop_all()
    return source


def _summary(name: str, scene: _Scene) -> str:
    shape = format_shape([length for length in scene.shape if length > 1])
    return f"{name}, {shape}" if name else shape


class _CziSource(PlaneSource):
    def __init__(
        self, reader: Any, number: int | None, scene: _Scene, xml: Element, reading: Reading
    ) -> None:
        self._reader = reader
        self._number = number
        self._scene = scene
        self._file = reading.file
        require_sane_shape(scene.shape)
        full = _description(scene, xml)
        require_sane_expansion(full.nbytes, os.fstat(self._file.fileno()).st_size)
        self._planes = {
            tuple(own.index(at) for own, at in zip(scene.numbers, plane, strict=True)): plane
            for plane in scene.pixel_types
        }
        grain = (*[1] * len(_LETTERS), *scene.tile, scene.samples)
        self.grain_bytes = math.prod(grain) * full.dtype.itemsize
        super().__init__(full, grain, self._planes, reading.options)

    def _read_plane(self, index: Index, box: Box, out: HostArray) -> None:
        scene = self._scene
        plane = self._planes[index]
        area = box[:2]
        # A tile is decoded whole, so it is never asked for in parts.
        for part in pieces(area, scene.tile, max(_PIXELS_A_CALL, math.prod(scene.tile))):
            rows, columns = part
            with damage_reported(_DAMAGED, "copy it again"):
                pixels = self._reader.read(
                    (scene.left + columns.start, scene.top + rows.start, len(columns), len(rows)),
                    dict(zip(_LETTERS, plane, strict=True)),
                    self._number,
                    pixel_type=scene.pixel_types[plane],
                )
            if pixels.shape[2] > 1:  # Blue comes first.
                pixels = pixels[..., ::-1][..., as_slice(box[2])]
            out[index_of(part, area)] = pixels

    def close(self) -> None:
        self._reader.close()
        self._file.close()


def _description(scene: _Scene, xml: Element) -> Description:
    pixel_types = set(scene.pixel_types.values())
    if unknown := pixel_types - _PIXEL_TYPES.keys():
        raise FormatError(f"pylibCZIrw cannot read pixels of type {min(unknown)}; {_CONVERT}")
    dtype = np.result_type(*(_PIXEL_TYPES[one] for one in pixel_types))
    coordinates: dict[str, Coordinate | None] = {"T": _times(xml, scene.numbers_on("T"))}
    for letter, first in ("Z", scene.numbers_on("Z")[0]), ("Y", scene.top), ("X", scene.left):
        metres = float(xml.findtext(f"Metadata/Scaling/Items/Distance[@Id='{letter}']/Value") or 0)
        coordinates[letter] = micrometres(metres, "m", first * metres)
    letters = (*_LETTERS.values(), "Y", "X", "S")
    dimensions = tuple(Axis(letter, coordinates.get(letter)) for letter in letters)
    return Description(scene.shape, dtype, dimensions, _metadata(scene, xml))


def _times(xml: Element, numbers: range) -> Coordinate | None:
    positions = "Metadata/Information/Image/Dimensions/T/Positions"
    offsets = (xml.findtext(f"{positions}/List/Offsets") or "").split()[as_slice(numbers)]
    interval = xml.findtext(f"{positions}/Interval/Increment")
    return frame_times([float(one) for one in offsets], len(numbers), interval)


def _metadata(scene: _Scene, xml: Element) -> Metadata:
    numbers = scene.numbers_on("C")
    acquired = xml.findall("Metadata/Information/Image/Dimensions/Channels/Channel")
    shown = xml.findall("Metadata/DisplaySetting/Channels/Channel")
    names = []
    colours = []
    for number in numbers:
        records = acquired[number : number + 1] + shown[number : number + 1]
        names.append(next(filter(None, (one.get("Name") for one in records)), ""))
        colours.append(next(filter(None, (one.findtext("Color") for one in records[::-1])), ""))
    if scene.samples > 1:
        is_named = all(names) and len(names) > 1
        return Metadata(channel_names=tuple(names) if is_named else (), photometric=RGB)
    has_colours = all(len(colour) in (7, 9) and colour.startswith("#") for colour in colours)
    return Metadata(
        channel_names=tuple(names) if all(names) else (),
        channel_luts=tuple(ramp(bytes.fromhex(one[-6:])) for one in colours) if has_colours else (),
    )
