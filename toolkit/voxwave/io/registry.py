"""The table of formats. It imports no NumPy, so that ``--help`` can list them."""

import os
import re
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, cast

from voxwave.core.choices import check_choice
from voxwave.core.errors import FormatError, ParameterError

if TYPE_CHECKING:
    from voxwave.io.contract import Format, StoreFormat

#: Each format, and the module in which its record stands under its name in capitals.
_MODULES = {
    "tiff": "tiff",
    "npy": "npy",
    "zarr": "zarr",
    "wav": "wav",
    **dict.fromkeys(("csv", "tsv", "txt"), "text"),
    **dict.fromkeys(("mtx", "npz"), "sparse"),
    "mat": "matlab",
    "hdf5": "hdf5",
    "parquet": "parquet",
    "flac": "flac",
    **dict.fromkeys(("png", "jpeg"), "pictures"),
    "raw": "raw",
}
FORMAT_NAMES = tuple(_MODULES)
#: For a result whose format nobody names, by what it is.
_USUAL = {"image": "tiff", "sound": "wav", "table": "csv", "array": "npy"}
UNKNOWN_CONTENT = "this is in no format that voxwave reads"
_TO_OME_ZARR = "convert it to OME-Zarr, as with bioformats2raw FILE out.zarr"
#: Formats that are known but not read, by how they start, each with its way here.
_FOREIGN = {
    rb"ZISRAWFILE": f"a Zeiss CZI file; {_TO_OME_ZARR}",
    rb"\xda\xce\xbe\x0a": f"a Nikon ND2 file; {_TO_OME_ZARR}",
    rb"\0\0\0\x0cjP  ": f"JPEG 2000, or an old Nikon ND2 file; {_TO_OME_ZARR}",
    rb"\x70\0\0\0....\x2a": f"a Leica LIF file; {_TO_OME_ZARR}",
    rb"CDF[\1\2\5]": "a NetCDF-3 file; convert it, as with nccopy -k nc4 FILE out.nc",
}
#: Theirs, where no format that is read has the same.
FOREIGN_EXTENSIONS = (".czi", ".nd2", ".jp2", ".lif", ".cdf", ".nc3")


def format_named(name: str) -> "Format":
    check_choice("format", name, FORMAT_NAMES)
    found: Format = getattr(import_module(f"voxwave.io.formats.{_MODULES[name]}"), name.upper())
    return found


@cache
def all_formats() -> tuple["Format", ...]:
    return tuple(map(format_named, FORMAT_NAMES))


def usual_format(kind: str) -> "Format":
    return format_named(_USUAL[kind])


def format_of_content(start: bytes) -> "Format":
    if not start:
        raise FormatError("the input is empty")
    for signature, advice in _FOREIGN.items():
        if re.match(signature, start, re.DOTALL):
            raise FormatError(f"this is {advice}")
    for candidate in sorted(all_formats(), key=lambda one: not one.has_signature):
        if candidate.recognises(start):
            return candidate
    raise FormatError(
        f"{UNKNOWN_CONTENT}; convert it first, or if it has no header, give --raw TYPE,SHAPE"
    )


def store_at(path: str) -> "StoreFormat | None":
    """Return the store's format, or None for a plain folder and for what is no folder."""
    if not os.path.isdir(path):
        return None
    stores = (cast("StoreFormat", one) for one in all_formats() if one.is_store)
    for store in stores:
        if any(os.path.isfile(os.path.join(path, name)) for name in store.documents):
            return store
    return None


def is_valid_store(path: str) -> bool:
    store = store_at(path)
    return store is not None and store.is_valid(path)


def extension_of(name: str) -> str:
    return os.path.splitext(name.rstrip("/"))[1].lower()


def format_of_extension(name: str) -> "Format | None":
    extension = extension_of(name)
    return next((one for one in all_formats() if extension in one.extensions), None)


def in_folders(one: "Format") -> tuple[str, ...]:
    return one.extensions if one.in_folders is None else one.in_folders


@cache
def input_extensions() -> dict[str, "Format"]:
    """Return the extensions looked for in a folder, and the format that each is written back in."""
    return {
        extension: one if one.is_written_back else usual_format(one.results_are)
        for one in all_formats()
        if not one.needs_layout
        for extension in in_folders(one)
    }


def output_format(name: str, given: str | None) -> "Format | None":
    """Return the format that ``--format`` or the extension asks for, if either does."""
    if extension_of(name) == ".gz":
        raise ParameterError(f"{name} would not be compressed; pipe the output through gzip")
    if given is None:
        return format_of_extension(name)
    short = (one for one in all_formats() if one.extensions[0] == f".{given}")
    return next(short, None) or format_named(given)


def unknown_format(name: str) -> ParameterError:
    return ParameterError(
        f"the name {name} gives no format; end it in .tif, .npy or .csv, say, or give --format"
    )
