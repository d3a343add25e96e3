"""The table of formats. It imports no NumPy, so that ``--help`` can list them."""

import os
import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import chain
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
    # These come before Matrix Market, which takes any other gzip file.
    **{name: name for name in ("nd2", "czi", "lif", "edf", "nifti", "mrc")},
    **dict.fromkeys(("csv", "tsv", "txt"), "text"),
    **dict.fromkeys(("mtx", "npz"), "sparse"),
    "mat": "matlab",
    "hdf5": "hdf5",
    "netcdf3": "netcdf3",
    "parquet": "parquet",
    "flac": "flac",
    **dict.fromkeys(("png", "jpeg"), "pictures"),
    "raw": "raw",
}
READ_ONLY = ("nd2", "czi", "lif", "edf", "netcdf3")
#: Those that are written.
FORMAT_NAMES = tuple(name for name in _MODULES if name not in READ_ONLY)
#: For a result whose format nobody names, by what it is.
_USUAL = {"image": "tiff", "sound": "wav", "table": "csv", "array": "npy", "dataset": "hdf5"}
_GZIPPED_EXTENSIONS = (".nii.gz", ".mrc.gz", ".map.gz")
UNKNOWN_CONTENT = "this is in no format that voxwave reads"
_TO_OME_ZARR = "convert it to OME-Zarr, as with bioformats2raw FILE out.zarr"
#: Formats that are known but not read, by how they start, each with its way here.
_FOREIGN = {
    rb".{128}DICM.\0|\x08\0[\x05\x08\x16]\0": "a DICOM file; convert it, as with dcm2niix DIR",
    rb"..?.?ics_version": f"an ICS (Image Cytometry Standard) file; {_TO_OME_ZARR}",
    rb"TDS[mh].\0\0\0": "a LabVIEW TDMS file; convert it, as with npTDMS's TdmsFile.as_hdf",
    rb"(\x5c\x01\0\0.{36}[\x01-\x07]\0|\0\0\x01\x5c.{36}\0[\x01-\x07]).{302}(ni1|\0\0\0)\0"
    rb"|.{4}ni2\0": (
        "the header of a NIfTI or Analyze pair; join the two, as with nib-convert FILE out.nii"
    ),
    rb"\0\0\0\x0cjP  ": f"JPEG 2000, or an old Nikon ND2 file; {_TO_OME_ZARR}",
    rb"CDF\x05": "a CDF-5 file (64-bit NetCDF); convert it, as with nccopy -k nc4 FILE out.nc",
    rb"\x0e\x03\x13\x01": "an HDF4 file; convert it, as with h4toh5 FILE out.h5",
    rb"\xcd[\xf2\xf3]..(\0\0\xff\xff|\xcc\xcc\0\x01)": (
        "a NASA CDF file; convert it, as with cdflib's cdf_to_xarray"
    ),
}
#: Theirs, where no format that is read has the same.
FOREIGN_EXTENSIONS = (".dcm", ".dicom", ".ics", ".tdms", ".jp2")


@cache
def format_named(name: str) -> "Format":
    if name not in READ_ONLY:
        check_choice("format", name, FORMAT_NAMES)
    found: Format = getattr(import_module(f"voxwave.io.formats.{_MODULES[name]}"), name.upper())
    return found


def all_formats() -> Iterator["Format"]:
    """Import each format in its turn, so that a search pays only for those that it passes."""
    return map(format_named, _MODULES)


def usual_format(kind: str) -> "Format":
    return format_named(_USUAL[kind])


def format_of_content(start: bytes, fd: int | None = None) -> "Format":
    """Return the format of a file that starts so. With ``fd``, the rest of it counts too."""
    if not start:
        raise FormatError("the input is empty")
    for signature, advice in _FOREIGN.items():
        if re.match(signature, start, re.DOTALL):
            raise FormatError(f"this is {advice}")
    candidates = chain(
        (one for one in all_formats() if one.has_signature and one.recognises(start)),
        (one for one in all_formats() if fd is not None and one.recognises_further_on(fd)),
        (one for one in all_formats() if not one.has_signature and one.recognises(start)),
    )
    if found := next(candidates, None):
        return found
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
    return split_extension(name.rstrip("/"))[1].lower()


def split_extension(name: str) -> tuple[str, str]:
    """Split as ``os.path.splitext`` does, but keep an extension such as .nii.gz whole."""
    stem, extension = os.path.splitext(name)
    shorter, inner = os.path.splitext(stem)
    if (inner + extension).lower() in _GZIPPED_EXTENSIONS:
        return shorter, inner + extension
    return stem, extension


def format_of_extension(name: str) -> "Format | None":
    extension = extension_of(name)
    if not extension:  # which spares importing every format
        return None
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
    chosen = named = format_of_extension(name)
    if given is not None:
        short = [one.name for one in all_formats() if one.extensions[0] == f".{given}"]
        chosen = format_named(short[0] if short else given)
    if name.lower().endswith(".gz") and (named is None or named is not chosen):
        raise ParameterError(f"{name} would not be compressed; pipe the output through gzip")
    if chosen and chosen.name in READ_ONLY:
        ending = usual_format(chosen.results_are).extensions[0]
        raise ParameterError(
            f"{chosen.title} can be read, but not written; write NAME{ending}, or in a template "
            f"{{stem}}{ending}"
        )
    return chosen


def unknown_format(name: str) -> ParameterError:
    return ParameterError(
        f"the name {name} gives no format; end it in .tif, .npy or .csv, say, or give --format; "
        "the name of a folder ends in /"
    )
