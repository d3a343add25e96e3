"""One image of a LIF file. liffile says where it lies, uncompressed, and how its axes nest."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import IO, Any
from xml.etree.ElementTree import Element

import numpy as np

from voxwave.core.coordinates import Axis, Coordinate
from voxwave.core.description import Description
from voxwave.core.errors import FormatError
from voxwave.core.inputs import HostArray
from voxwave.core.metadata import Metadata
from voxwave.core.regions import Box, format_shape, spliced
from voxwave.core.units import Quantity, canonical_unit
from voxwave.io.contract import Format, Reading, Source, choose_array
from voxwave.io.damage import damage_reported
from voxwave.io.formats.shared.acquisitions import RGB, frame_times, micrometres
from voxwave.io.formats.shared.channel_colours import ramp
from voxwave.io.formats.shared.instruments import BoundedFile, load_library
from voxwave.io.plain_array import PlainArray, require_bytes
from voxwave.io.views.declared import scalings_of

_DAMAGED = "the LIF file is damaged or cut short"
#: Leica's number for each dimension, by liffile's label.
_DIMENSION_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4, "λ": 5, "Λ": 9}
#: Our letters where they are not liffile's. Q would mean an unlabelled axis.
_LETTERS = {"λ": "E", "Λ": "W", "Q": "U"}
_SPARE_LETTERS = "DFGHJKORV"
_BLUE_TAG = "3"
_COLOURS = {
    "red": "ff0000",
    "green": "00ff00",
    "blue": "0000ff",
    "cyan": "00ffff",
    "magenta": "ff00ff",
    "yellow": "ffff00",
    "gray": "ffffff",
}


@contextmanager
def _images(file: IO[bytes]) -> Iterator[list[Any]]:
    """Give them all. liffile's own list keeps only the last of those that share a name."""
    liffile = load_library("liffile", "LIF")

    def below(parent: Element, folder: str) -> Iterator[Any]:
        for element in parent.iterfind("Children/Element"):
            yield from within(element, folder + element.get("Name", ""))

    def within(element: Element, path: str) -> Iterator[Any]:
        if element.find("Data/Image") is not None:
            yield liffile.LifImage(lif, element, path or element.get("Name", ""))
        elif element.find("Data/SingleMoleculeDetection[@IsImage='true']") is not None:
            yield liffile.LifFlimImage(lif, element, path)
        yield from below(element, path and f"{path}/")

    with BoundedFile(file) as handle, liffile.LifFile(handle) as lif:
        yield [image for root in lif.xml_element.iterfind("Element") for image in within(root, "")]


def image_names(path: str) -> list[str]:
    with open(path, "rb") as file, _images(file) as images:
        return [image.path for image in images]


def open_lif(found: Format, reading: Reading) -> Source:
    with damage_reported(_DAMAGED, "copy it again"), _images(reading.file) as images:
        by_key = {str(number): image for number, image in enumerate(images)}
        contents = {key: _summary(image) for key, image in by_key.items()}
        select = reading.options.select
        named = [key for key, image in by_key.items() if select == image.path]
        named = named or [key for key, image in by_key.items() if select == image.name]
        if select not in contents and len(named) == 1:
            select = named[0]
        key = choose_array(
            select, contents, [k for k in by_key if not _obstacle(by_key[k])] or ["0"]
        )
        if obstacle := _obstacle(by_key[key]):
            raise FormatError(
                f"{by_key[key].path} holds {obstacle}, which cannot be read; "
                "export it from LAS X as TIFF"
            )
        source = _LifSource(reading.file, by_key[key])
    source.format = found
    if len(contents) > 1:
        source.contents = contents
        source.selected = key
    return source


def _channels(image: Any) -> list[Element]:
    """Return their records, in the order in which they are stored."""
    found = image.xml_element.findall("Data/Image/ImageDescription/Channels/ChannelDescription")
    return sorted(found, key=lambda channel: int(channel.attrib["BytesInc"]))


def _dimension(image: Any, label: str) -> dict[str, str]:
    path = "Data/Image/ImageDescription/Dimensions/DimensionDescription"
    found = image.xml_element.find(f"{path}[@DimID='{_DIMENSION_IDS.get(label)}']")
    return {} if found is None else dict(found.attrib)


def _obstacle(image: Any) -> str:
    """Return what keeps liffile from reading an image that is not damaged, if anything does."""
    if image.xml_element.find("Data/Image") is None:
        return "the raw photon counts of FLIM"
    bits = ((one.get("DataType"), int(one.attrib["Resolution"])) for one in _channels(image))
    types = {(kind, (max(count, 8) - 1).bit_length()) for kind, count in bits}
    if len(types) > 1:
        return "channels of different types"
    return "" if types else "no channels"


def _summary(image: Any) -> str:
    content = _obstacle(image) or f"{format_shape(image.shape)} {image.dtype}"
    return f"{image.path}, {content}"


class _LifSource(Source):
    def __init__(self, file: IO[bytes], image: Any) -> None:
        self._file = file
        self.description = own = _description(image)
        self.grain = (1,) * len(own.shape)
        stored = own.shape
        self._is_blue_first = False
        if own.axes.endswith("YXS"):
            # The rows of a colour camera are padded.
            width = int(_dimension(image, "Y")["BytesInc"]) // (own.shape[-1] * own.dtype.itemsize)
            stored = spliced(stored, len(stored) - 2, (max(width, own.shape[-2]),))
        if own.metadata.photometric == RGB:
            self._is_blue_first = _channels(image)[0].get("ChannelTag") == _BLUE_TAG
        block = image.memory_block
        require_bytes(replace(own, shape=stored).nbytes, block.size)
        require_bytes(block.offset + block.size, os.fstat(file.fileno()).st_size)
        self._samples = PlainArray(file.fileno(), block.offset, stored, image.dtype)

    def read(self, box: Box, out: HostArray) -> None:
        if self._is_blue_first:
            box = (*box[:-1], range(3 - box[-1].stop, 3 - box[-1].start))
            out = out[..., ::-1]
        self._samples.read(box, out)

    def close(self) -> None:
        self._file.close()


def _description(image: Any) -> Description:
    spare = iter(_SPARE_LETTERS)
    dimensions = []
    for label, length in image.sizes.items():
        letter = _LETTERS.get(label, label)
        if len(letter) > 1 or not "A" <= letter <= "Z":
            letter = next(spare)
        dimensions.append(Axis(letter, _coordinate(_dimension(image, label), length)))
    dtype = image.dtype.newbyteorder("=")
    return Description(tuple(image.shape), dtype, tuple(dimensions), _metadata(image))


def _coordinate(record: dict[str, str], length: int) -> Coordinate | None:
    """Return the grid of a dimension, whose length runs from the first sample to the last."""
    unit = canonical_unit(record.get("Unit", ""))
    if unit is None or length < 2:
        return None
    step = float(record["Length"]) / (length - 1)
    if Quantity(step, unit).measures == "time":
        return frame_times([], length, Quantity(step, unit).to("s"))
    grid = micrometres(abs(step), unit, float(record["Origin"]))
    return replace(grid, step=-grid.step) if grid and step < 0 else grid


def _metadata(image: Any) -> Metadata:
    channels = _channels(image)
    if "S" in image.sizes:
        is_colour = image.sizes["S"] == 3 and channels[0].get("ChannelTag") != "0"
        return Metadata(photometric=RGB if is_colour else None)
    if len(channels) != image.sizes.get("C", 1):
        return Metadata()
    tables = [channel.get("LUTName", "") for channel in channels]
    dyes = [one.findtext("ChannelProperty[Key='DyeName']/Value") or "" for one in channels]
    quantities = [channel.get("NameOfMeasuredQuantity", "") for channel in channels]
    choices = [[dye.removeprefix("Leica/") for dye in dyes], quantities]
    if len(channels) > 1:  # Their colours are all that tells them apart in LAS X too.
        choices.append(tables)
    names = next((one for one in choices if all(one) and len(set(one)) == len(one)), [])
    colours = [_COLOURS.get(table.lower(), "") for table in tables]
    metadata = Metadata(
        channel_names=tuple(names),
        channel_luts=tuple(ramp(bytes.fromhex(one)) for one in colours) if all(colours) else (),
    )
    units = {channel.get("Unit", "") for channel in channels}
    if not all(units) or image.dtype.kind == "f":
        return metadata
    # A quantity such as a lifetime or a height is spread over the range of the integers.
    lowest, highest, bits = (
        np.array([float(channel.attrib[key]) for channel in channels])
        for key in ("Min", "Max", "Resolution")
    )
    scalings = scalings_of(((highest - lowest) / (2**bits - 1)).tolist(), lowest.tolist())
    return replace(metadata, scalings=scalings, unit=units.pop() if len(units) == 1 else "")
