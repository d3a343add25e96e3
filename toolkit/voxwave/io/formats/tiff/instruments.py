"""The spacing that an instrument's own record gives. It outranks the resolution tags, which often
hold a printer's or a screen's.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from xml.etree import ElementTree

import numpy as np

from voxwave.core.units import Quantity, declared_spacing
from voxwave.io.formats.tiff import digital_micrograph, scanimage, streak
from voxwave.io.formats.tiff.library import tifffile

Spacings = dict[str, Quantity | None]
_XMP_TAG = 700


def _length(size: Any, unit: Any) -> Quantity | None:
    """Return a size as a spacing, with metres turned into µm."""
    step = declared_spacing(
        size, unit.decode("latin-1") if isinstance(unit, bytes) else unit, "length"
    )
    return Quantity(step.to("um"), "um") if step and step.unit == "m" else step


def _plane(*given: Any) -> Spacings:
    x, y, unit = given
    return {"x": _length(x, unit), "y": _length(y, unit)}


def _found(pattern: str, text: Any) -> str:
    text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
    return str(re.findall(pattern, text, re.DOTALL)[0])


def _fei(fields: Any, page: Any) -> Spacings:
    for scan in (fields.get(key, {}) for key in ("Scan", "EScan", "IScan")):
        if "PixelWidth" in scan:
            return _plane(scan["PixelWidth"], scan.get("PixelHeight", scan["PixelWidth"]), "m")
    # A navigation camera does not scan. It gives its field of view, which leaves out the data bar.
    view = fields[fields.get("Beam", {}).get("Beam") or "IRBeam"]
    width = view["HFW"] / fields["Image"]["ResolutionX"]
    height = view["VFW"] / fields["Image"]["ResolutionY"] if view.get("VFW") else width
    return _plane(f"{width:.12g}", f"{height:.12g}", "m")


def _titan(text: Any, page: Any) -> Spacings:
    return _plane(
        *(_found(rf'<pixel{side} unit="m"[^>]*>([^<]+)', text) for side in ("Width", "Height")), "m"
    )


def _zeiss(fields: Any, page: Any) -> Spacings:
    # Its plain "pixel size" is that of a scan of 1024 columns, whatever was stored.
    if "ap_image_pixel_size" not in fields and "ap_width" in fields:
        _, width, unit = fields["ap_width"]
        return _plane(width / page.imagewidth, width / page.imagewidth, unit)
    _, size, unit = fields.get("ap_image_pixel_size") or fields["ap_pixel_size"]
    return _plane(size, size, unit)


def _olympus(fields: Any, page: Any) -> Spacings:
    return _plane(fields["pixelsizex"], fields["pixelsizey"], "m")


def _tvips(fields: Any, page: Any) -> Spacings:
    """The first version of TVIPS's record gives only the camera's pixel."""
    return _plane(fields.get("PixelSizeX"), fields.get("PixelSizeY"), "nm")


def _eer(tiff: Any, page: Any) -> Spacings:
    return _plane(
        *(tiff.eer_metadata[f"sensorPixelSize.{side}"] for side in ("width", "height")), "m"
    )


def _fluoview(tiff: Any, page: Any) -> Spacings:
    found: Spacings = {}
    for name, _, _, step, unit in tiff.fluoview_metadata["Dimensions"]:
        if (letter := tifffile.TIFF.MM_DIMENSIONS.get(name.upper(), "")) in ("X", "Y", "Z", "T"):
            found[letter.lower()] = declared_spacing(
                abs(step), unit, "time" if letter == "T" else "length"
            )
    return found


def _metamorph(tiff: Any, page: Any) -> Spacings:
    fields = tiff.stk_metadata
    unit = fields.get("CalibrationUnits") if fields.get("SpatialCalibration", True) else None
    found = _plane(fields.get("XCalibration"), fields.get("YCalibration"), unit)
    if len(steps := np.unique(np.abs(fields["ZDistance"]).round(6))) == 1:
        found["z"] = _length(steps[0], unit if found["x"] else "um")
    times: Any = np.diff(fields["TimeCreated"].astype(np.int64)) % 86_400_000
    if len(times) and np.ptp(times) <= 0.1 * times.mean():
        found["t"] = declared_spacing(f"{times.mean() / 1000:.6g}", "s", "time")
    return found


def _metaseries(tiff: Any, page: Any) -> Spacings:
    fields = tiff.metaseries_metadata["PlaneInfo"]
    is_on = fields.get("spatial-calibration-state", True) not in (False, "off")
    sizes = (fields[f"spatial-calibration-{name}"] for name in "xy")
    return _plane(*sizes, fields["spatial-calibration-units"] if is_on else None)


def _nih(tiff: Any, page: Any) -> Spacings:
    fields = tiff.nih_metadata
    size = 1 / float(fields["XScale"])
    return _plane(size, size / (float(fields["PixelAspectRatio"]) or 1), fields["XUnit"])


def _pilatus(tiff: Any, page: Any) -> Spacings:
    return _plane(*tiff.pilatus_metadata["Pixel_size"], "m")


def _aperio(tiff: Any, page: Any) -> Spacings:
    size = _found(r"\|\s*MPP\s*=\s*([\d.,]+)", page.description).replace(",", ".")
    return _plane(size, size, "um")


def _philips(tiff: Any, page: Any) -> Spacings:
    levels = _found(r"PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE.*|$", tiff.philips_metadata)
    pair = _found(r'Name="DICOM_PIXEL_SPACING"[^>]*>([^<]+)', levels or tiff.philips_metadata)
    return _plane(*re.findall(r"\d[\d.e+-]*", pair)[::-1], "mm")


def _ventana(tiff: Any, page: Any) -> Spacings:
    size = _found(
        r'ScanRes="([^"]+)"', [one.tags.valueof(_XMP_TAG) for one in (page, tiff.pages.first)]
    )
    return _plane(size, size, "um")


def has_overlapping_tiles(tiff: Any, page: Any) -> bool:
    """Whether Ventana's record says that any two neighbours do."""
    records = str([one.tags.valueof(_XMP_TAG) for one in (page, tiff.pages.first)])
    return bool(re.search(r'Overlap[XY]="-?[0.]*[1-9]', records))


def _leica(tiff: Any, page: Any) -> Spacings:
    for image in ElementTree.fromstring(tiff.scn_metadata).findall(".//{*}image"):
        pixels, view = (image.findall(f"{{*}}{name}")[0].attrib for name in ("pixels", "view"))
        if (int(pixels["sizeX"]), int(pixels["sizeY"])) == (page.imagewidth, page.imagelength):
            return _plane(
                *(int(view[key]) / int(pixels[key]) / 1000 for key in ("sizeX", "sizeY")), "um"
            )
    return {}


def _akoya(tiff: Any, page: Any) -> Spacings:
    size = _found(r"<PixelSizeMicrons>([^<]+)", page.description)
    return _plane(size, size, "um")


#: For records that any page may have in a tag, by its number. Each takes the tag's value.
_TAG_READERS: dict[int, Callable[[Any, Any], Spacings]] = {
    34682: _fei,
    34680: _fei,
    34118: _zeiss,
    33560: _olympus,
    37706: _tvips,
    34683: _titan,
}
#: For records of the whole file, by tifffile's name for its kind. Each takes the file.
_FILE_READERS: dict[str, Callable[[Any, Any], Spacings]] = {
    "eer": _eer,
    "fluoview": _fluoview,
    "stk": _metamorph,
    "metaseries": _metaseries,
    "nih": _nih,
    "pilatus": _pilatus,
    "streak": streak.spacings,
    "scanimage": scanimage.spacings,
    "svs": _aperio,
    "philips": _philips,
    "bif": _ventana,
    "scn": _leica,
    "qpi": _akoya,
}
# These say how large the pixels of each image are. The others speak of the largest.
_FOR_EACH_IMAGE = ("scn",)


def recorded_spacings(tiff: Any, page: Any) -> Spacings:
    """Return None for an uncalibrated axis, and no entry where the record says nothing."""
    for reader, record in _records(tiff, page):
        # A record may lack a field, or hold anything in it.
        with suppress(
            ArithmeticError, AttributeError, LookupError, TypeError, ValueError, SyntaxError
        ):
            return reader(record, page)
    return digital_micrograph.spacings(page)


def _records(tiff: Any, page: Any) -> list[tuple[Callable[[Any, Any], Spacings], Any]]:
    """Return the records that speak of a page, each behind its reader, and the best first."""
    first = tiff.pages.first
    kinds = [kind for kind in _FILE_READERS if getattr(first, f"is_{kind}", False)]
    codes = [code for code in _TAG_READERS if code in page.tags or code in first.tags]
    if not kinds and not codes:
        return []
    is_largest = page.imagewidth >= max(series.keyframe.imagewidth for series in tiff.series)
    records = []
    for code in codes:
        own = page.tags.valueof(code)
        # A smaller image may be a thumbnail, with a copy of the largest one's record.
        if is_largest:
            records.append((_TAG_READERS[code], own or first.tags.valueof(code)))
        elif own and not page.is_reduced and not _is_shared(tiff, page, code):
            records.append((_TAG_READERS[code], own))
    readers = [_FILE_READERS[kind] for kind in kinds if is_largest or kind in _FOR_EACH_IMAGE]
    return records + [(reader, tiff) for reader in readers]


def _is_shared(tiff: Any, page: Any, code: int) -> bool:
    """Whether a page's record is also that of a wider image, or stands in for its own."""
    own = page.tags.valueof(code)
    # Only the first page's record is taken for that of other pages.
    alike = (own, None) if page is tiff.pages.first else (own,)
    wider = (one.keyframe for one in tiff.series if one.keyframe.imagewidth > page.imagewidth)
    return any(other.tags.valueof(code) in alike for other in wider)
