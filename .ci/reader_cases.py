"""For check_readers.py: the files that voxwave writes, and what each reader must see in them."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

# All differ, so that no two axes can be swapped unnoticed.
LENGTHS = {"t": 2, "z": 5, "c": 4, "y": 18, "x": 26, "s": 3}
STEPS = {"t": (1.5, "s"), "z": (0.75, "um"), "y": (0.2, "um"), "x": (0.125, "um")}
IMAGEJ, BIO_FORMATS, SCHEMA = "ImageJ", "Bio-Formats", "OME's schema"
OME_ZARR, RASTERIO, NETCDF, SCIPY, ARROW = "ome-zarr", "rasterio", "netCDF4", "SciPy", "PyArrow"
ITK, XARRAY = "ITK", "xarray"


@dataclass(frozen=True)
class Content:
    """What was put into a file, or what a reader sees in it."""

    values: Any
    axes: str
    spacing: dict[str, tuple[float, str]] = field(default_factory=dict)
    #: Whatever else must be equal, such as the names of channels.
    facts: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    output: str
    #: The arguments of voxwave, without the output.
    arguments: str
    wanted: Content
    readers: tuple[str, ...]


def noise(axes: str, dtype: str) -> Any:
    """Integers fill the range of their type, so that a wrong sign shows."""
    random, shape = np.random.default_rng(0), [LENGTHS[axis] for axis in axes]
    if dtype.startswith("float"):
        return random.normal(0, 1000, shape).astype(dtype)
    ends = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = random.integers(*ends, shape).astype(dtype)
    values.flat[:2] = ends
    return values


def labelled(folder: Path, values: Any, axes: str, **steps: tuple[float, str]) -> Case:
    """An NPY file that is given axes and spacing. Its output and readers are yet to be set."""
    name, steps = f"{axes}-{values.dtype}.npy", STEPS | steps
    np.save(folder / name, values)
    spacing = {axis: steps[axis] for axis in axes if axis in steps}
    lengths = ",".join(f"{axis}={value}{unit}" for axis, (value, unit) in spacing.items())
    arguments = f"convert {name} --layout {axes.upper()} --spacing {lengths}"
    return Case("", arguments, Content(values, axes, spacing), ())


def written(case: Case, output: str, options: str, *readers: str) -> Case:
    return Case(output, f"{case.arguments} {options}".strip(), case.wanted, readers)


def pyramid(case: Case, output: str, levels: int, options: str = "") -> Case:
    case = replace(case, wanted=replace(case.wanted, facts={"levels": levels}))
    return written(case, output, f"--levels {levels} {options}", OME_ZARR)


def microscopy_cases(folder: Path) -> Iterator[Case]:
    def source(axes: str, dtype: str, **steps: tuple[float, str]) -> Case:
        return labelled(folder, noise(axes, dtype), axes, **steps)

    usual = [("tzcyx", dtype) for dtype in ("uint8", "uint16", "int16", "float32")]
    usual += [("czyx", "uint16"), ("tyx", "uint16"), ("yxs", "uint8"), ("zyxs", "uint8")]
    usual += [("yxs", "float32"), ("zyxc", "uint8")]
    sources = {f"{axes}-{dtype}": source(axes, dtype) for axes, dtype in usual}
    sources["units"] = source("tzyx", "uint16", t=(40, "ms"), y=(65, "nm"), x=(65, "nm"))
    for name, case in sources.items():
        # Bio-Formats 6.7 ignores the units of ImageJ's dialect, as docs/tiff.md says.
        readers = (IMAGEJ,) if name == "units" else (IMAGEJ, BIO_FORMATS)
        yield written(case, f"{name}-imagej.tif", "--dialect imagej", *readers)
        yield written(case, f"{name}-ome.tif", "--dialect ome", BIO_FORMATS, SCHEMA)
        yield pyramid(case, f"{name}.zarr", 2)
        yield written(case, f"{name}.h5", "", NETCDF)
    stack = sources["tzcyx-uint16"]
    yield written(stack, "unasked.tif", "", IMAGEJ, BIO_FORMATS)
    yield written(sources["czyx-uint16"], "unasked-czyx.tif", "", BIO_FORMATS, SCHEMA)
    for codec in "zlib", "lzw":
        yield written(stack, f"{codec}.tif", f"--compress {codec}", IMAGEJ, BIO_FORMATS)
    yield written(stack, "zlib.ome.btf", "--compress zlib", BIO_FORMATS, SCHEMA)
    yield pyramid(stack, "zstd.zarr", 3, "--compress zstd --chunks y=8,x=8")
    yield written(stack, "zlib.nc", "--compress zlib --chunks y=8,x=8", NETCDF)
    for dtype in "int8", "int32", "float64":
        yield written(source("zyx", dtype), f"{dtype}.ome.tif", "", BIO_FORMATS, SCHEMA)
    for axes, dtype in ("yx", "uint8"), ("yx", "int16"), ("yx", "float32"), ("yxs", "uint8"):
        plain = source(axes, dtype)
        yield written(plain, f"{axes}-{dtype}-plain.tif", "--dialect plain", IMAGEJ, BIO_FORMATS)

    names, values = ["nuclei", "actin", "GFP & RFP", "phase"], noise("zcyx", "uint16")
    metadata = {"axes": "ZCYX", "Channel": {"Name": names}}
    tifffile.imwrite(folder / "named.ome.tif", values, photometric="minisblack", metadata=metadata)
    named = Case("", "convert named.ome.tif", Content(values, "zcyx", facts={"names": names}), ())
    yield written(named, "names-imagej.tif", "--dialect imagej", IMAGEJ)
    yield written(named, "names-ome.tif", "--dialect ome", BIO_FORMATS, SCHEMA)
    yield written(named, "names.zarr", "", OME_ZARR)

    objects = np.zeros((5, 18, 26), np.uint8)
    objects[:2, 1:4, 1:4], objects[1:4, 8:12, 10:20], objects[4, 15:, 22:] = 1, 2, 3
    mask = labelled(folder, objects > 0, "zyx")
    arguments = mask.arguments.replace("convert", "label")
    labels = Case("", arguments, replace(mask.wanted, values=objects), ())
    yield written(mask, "mask.tif", "", IMAGEJ, BIO_FORMATS)
    yield written(labels, "labels-imagej.tif", "--dialect imagej --dtype uint16", IMAGEJ)
    yield written(labels, "labels.ome.tif", "", BIO_FORMATS, SCHEMA)
    yield pyramid(labels, "labels.zarr", 2)

    values, line = noise("yx", "uint16"), {"cf": 0, "c0": -10, "c1": 0.5, "vunit": "K"}
    tifffile.imwrite(folder / "calibrated.tif", values, imagej=True, metadata=line)
    meant = Content(values * 0.5 - 10, "yx")
    yield Case("calibration.tif", "convert calibrated.tif", meant, (IMAGEJ,))
    yield Case("calibration.nc", "convert calibrated.tif", meant, (NETCDF,))
    gaps = replace(meant, values=np.where(values == 0, np.nan, meant.values))
    yield Case("gaps.nc", "convert calibrated.tif --missing 0", gaps, (NETCDF,))


def map_cases(folder: Path) -> Iterator[Case]:
    """The input is GDAL's own, so without rasterio there are none."""
    if not find_spec("rasterio"):
        return
    rasterio, values = import_module("rasterio"), noise("syx", "int16")[:2]
    values[:, 3, 4] = -9999
    place = rasterio.Affine(30, 0, 500_000, 0, -30, 4_100_000)
    profile = {"crs": "EPSG:32633", "transform": place, "nodata": -9999, "dtype": "int16"}
    with rasterio.open(folder / "map.tif", "w", height=18, width=26, count=2, **profile) as file:
        file.write(values)
        file.scales, file.offsets = (0.5, 0.25), (100, -8)
    meant = np.where(values == -9999, np.nan, values * [[[0.5]], [[0.25]]] + [[[100]], [[-8]]])
    for name, options, part, corner in (
        ("copy", "", meant, (500_000, 4_100_000)),
        ("zstd", "--compress zstd", meant, (500_000, 4_100_000)),
        ("plain", "--dialect plain", meant, (500_000, 4_100_000)),
        ("unscaled", "--unscale", meant, (500_000, 4_100_000)),
        ("part", "--slice y=2:,x=3:", meant[:, 2:, 3:], (500_090, 4_099_940)),
    ):
        spacing = dict.fromkeys("yx", (30.0, "m"))
        wanted = Content(part, "cyx", spacing, {"EPSG code": 32633, "corner": corner})
        yield Case(f"map-{name}.tif", f"convert map.tif {options}", wanted, (RASTERIO,))


def other_cases(folder: Path) -> Iterator[Case]:
    for dtype, codec in ("int16", "none"), ("float32", "zlib"):
        case = labelled(folder, noise("zyx", dtype), "zyx")
        case = replace(case, wanted=replace(case.wanted, spacing={}, facts={"type": dtype}))
        yield written(case, f"{dtype}.mat", f"--compress {codec}", SCIPY)
    times = ["2024-03-01T10:00:00+01:00", "2024-03-01T10:30:00+01:00"]
    rows = f"time,level,flow,site\n{times[0]},1.5,,pier\n{times[1]},2.25,7,quay\n"
    (folder / "gauge.csv").write_text(rows)
    facts = {"names": ["time", "level", "flow", "site"], "time": times, "site": ["pier", "quay"]}
    table = Content(np.array([[1.5, np.nan], [2.25, 7]]), "tc", facts=facts)
    for codec in "none", "zlib", "zstd":
        yield Case(f"{codec}.parquet", f"convert gauge.csv --compress {codec}", table, (ARROW,))


def volume_and_picture_cases(folder: Path) -> Iterator[Case]:
    for dtype in "uint8", "int16", "uint16", "float32":
        case = labelled(folder, noise("zyx", dtype), "zyx")
        yield written(case, f"{dtype}.mrc", "", ITK)
        yield written(case, f"{dtype}.nii", "", ITK)
    yield written(case, "zipped.nii.gz", "", ITK)
    for axes, dtype in ("yx", "uint8"), ("yx", "uint16"), ("yxs", "uint8"):
        case = labelled(folder, noise(axes, dtype), axes)
        case = replace(case, wanted=replace(case.wanted, spacing={}))
        yield written(case, f"{axes}-{dtype}.png", "", ITK, BIO_FORMATS)
    # JPEG keeps a flat grey exactly.
    np.save(folder / "flat.npy", flat := np.full((18, 26), 77, np.uint8))
    yield Case("flat.jpg", "convert flat.npy --layout YX", Content(flat, "yx"), (ITK,))


def field_cases(folder: Path) -> Iterator[Case]:
    """The input is xarray's own, so without it there are none."""
    if not (find_spec("xarray") and find_spec("netCDF4")):
        return
    values = noise("tyx", "float32")
    days = np.array(["2024-02-28", "2024-03-01"], "M8[ns]")
    places = {"time": days, "lat": 60 - 2.5 * np.arange(18), "lon": np.arange(26) ** 1.5}
    array = import_module("xarray").DataArray(values, places, name="tas", attrs={"units": "K"})
    array.to_netcdf(folder / "field.nc")
    facts = {"name": "tas", "units": "K"} | {name: one.tolist() for name, one in places.items()}
    for output in "field-copy.nc", "field-copy.zarr":
        yield Case(output, "convert field.nc", Content(values, "tyx", facts=facts), (XARRAY,))


def result_cases(folder: Path) -> Iterator[Case]:
    """Results that are no images: a sparse matrix, a solution, and a table of eigenvalues."""
    matrix = np.diag([1.0, 2, 4])
    np.save(folder / "matrix.npy", matrix)
    for output in "matrix.mtx", "matrix.npz":
        yield Case(output, "convert matrix.npy", Content(matrix, "yx"), (SCIPY,))
    solution = Content(np.array([[1, 0.5, 0.25]]).T, "yx")
    yield Case("solution.mtx", "solve matrix.npy --ones", solution, (SCIPY,))
    table = Content(np.array([[4.0, 0], [2, 0]]), "tc", facts={"names": ["value", "residual"]})
    yield Case("values.parquet", "eigen matrix.npy --count 2", table, (ARROW,))


def all_cases(folder: Path) -> Iterator[Case]:
    for cases in (
        microscopy_cases,
        map_cases,
        other_cases,
        volume_and_picture_cases,
        field_cases,
        result_cases,
    ):
        yield from cases(folder)
