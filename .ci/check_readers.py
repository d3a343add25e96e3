#!/usr/bin/env python3
"""Write results with voxwave, and open them in the programs that people will open them in.

The tests read voxwave's files with voxwave, which cannot show what another reader makes of them.
A reader that is not installed is named as skipped. The jars are those in IMAGEJ_JAR and
BIOFORMATS_JAR.
"""

import argparse
import math
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

HERE = Path(__file__).resolve().parent
# All differ, so that no two axes can be swapped unnoticed.
LENGTHS = {"t": 2, "z": 5, "c": 4, "y": 18, "x": 26, "s": 3}
STEPS = {"t": (1.5, "s"), "z": (0.75, "um"), "y": (0.2, "um"), "x": (0.125, "um")}
UNITS = {
    **dict.fromkeys(("s", "sec", "second"), ("s", 1.0)),
    **dict.fromkeys(("ms", "millisecond"), ("s", 1e-3)),
    **dict.fromkeys(("nm", "nanometer"), ("m", 1e-9)),
    **dict.fromkeys(("um", "µm", "micron", "micrometer"), ("m", 1e-6)),
    "cm": ("m", 1e-2),
    **dict.fromkeys(("m", "metre", "meter"), ("m", 1.0)),
}
IMAGEJ, BIO_FORMATS, SCHEMA = "ImageJ", "Bio-Formats", "OME's schema"
OME_ZARR, RASTERIO, NETCDF, SCIPY, ARROW = "ome-zarr", "rasterio", "netCDF4", "SciPy", "PyArrow"


class Failure(Exception):
    """Why a file was not written, or not read."""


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


def run(*command: str | Path, cwd: Path) -> None:
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
    )
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))}: status {done.returncode}\n{done.stderr}")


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


def from_java(path: Path) -> Content:
    """What one of the Java programs has left beside the file."""
    lines = Path(f"{path}.facts").read_text("utf-8").splitlines()
    facts = {key: cells for key, *cells in (line.split("\t") for line in lines)}
    if "error" in facts:
        raise Failure(facts["error"][0])
    values = np.fromfile(f"{path}.values", ">f8").reshape([int(n) for n in facts["shape"]])
    spacing = {axis: (float(facts[axis][0]), facts[axis][1]) for axis in "tzyx" if axis in facts}
    return Content(values, "tzcyx", spacing, {"names": facts["names"]})


def with_schema(path: Path) -> None:
    package = Path(str(import_module("ome_types").__file__)).parent
    schema = import_module("xmlschema").XMLSchema(package / "ome-2016-06.xsd", allow="local")
    schema.validate(tifffile.tiffcomment(path))


def with_ome_zarr(path: Path) -> Content:
    location = import_module("ome_zarr.io").parse_url(path)
    node = next(import_module("ome_zarr.reader").Reader(location)())
    axes, levels = node.metadata["axes"], [np.asarray(level) for level in node.data]
    scales = [level[0]["scale"] for level in node.metadata["coordinateTransformations"]]
    for number, (level, scale) in enumerate(zip(levels, scales, strict=True)):
        factors = [2**number if axis["name"] in "yx" else 1 for axis in axes]
        shape = tuple(np.ceil(np.divide(levels[0].shape, factors)))
        if level.shape != shape or not np.allclose(scale, np.multiply(scales[0], factors)):
            raise Failure(f"level {number} has the shape {level.shape} and the scale {scale}")
    spacing = {a["name"]: (step, a.get("unit")) for a, step in zip(axes, scales[0], strict=True)}
    facts = {"names": node.metadata.get("channel_names"), "levels": len(levels)}
    return Content(levels[0], "".join(axis["name"] for axis in axes), spacing, facts)


def with_rasterio(path: Path) -> Content:
    with import_module("rasterio").open(path) as file:
        stored = file.read(masked=True).astype(float).filled(np.nan)
        values = (stored.T * file.scales + file.offsets).T
        place, unit = file.transform, file.crs.linear_units
        facts = {"EPSG code": file.crs.to_epsg(), "corner": (place.c, place.f)}
    return Content(values, "cyx", {"y": (-place.e, unit), "x": (place.a, unit)}, facts)


def with_netcdf(path: Path) -> Content:
    with import_module("netCDF4").Dataset(path) as file:
        data, scales = file["data"], {a: file[a] for a in "tzyx" if a in file.variables}
        spacing = {axis: (float(one[1] - one[0]), one.units) for axis, one in scales.items()}
        # Where no marker is declared, it would mask a default one, such as 65535.
        data.set_auto_mask("_FillValue" in data.ncattrs())
        values = np.ma.filled(data[:].astype(float), np.nan)
        return Content(values, "".join(data.dimensions), spacing)


def with_scipy(path: Path) -> Content:
    values = import_module("scipy.io").loadmat(path)["data"]
    return Content(values, "zyx", facts={"type": values.dtype.name})


def with_arrow(path: Path) -> Content:
    columns = import_module("pyarrow.parquet").read_table(path).to_pydict()
    times = [time.isoformat() for time in columns["time"]]
    facts = {"names": list(columns), "time": times, "site": columns["site"]}
    return Content(np.array([columns["level"], columns["flow"]], float).T, "tc", facts=facts)


#: The variable that names each jar, and the program that uses it.
JAVA_READERS = {
    IMAGEJ: ("IMAGEJ_JAR", "WithImageJ.java"),
    BIO_FORMATS: ("BIOFORMATS_JAR", "WithBioFormats.java"),
}
#: The modules that each needs. A reader that only validates gives None.
PYTHON_READERS: dict[str, tuple[tuple[str, ...], Callable[[Path], Content | None]]] = {
    SCHEMA: (("ome_types", "xmlschema"), with_schema),
    OME_ZARR: (("ome_zarr",), with_ome_zarr),
    RASTERIO: (("rasterio",), with_rasterio),
    NETCDF: (("netCDF4",), with_netcdf),
    SCIPY: (("scipy",), with_scipy),
    ARROW: (("pyarrow",), with_arrow),
}


def why_absent(reader: str) -> str | None:
    if reader in PYTHON_READERS:
        absent = [name for name in PYTHON_READERS[reader][0] if not find_spec(name)]
        return f"{absent[0]} is not installed" if absent else None
    variable = JAVA_READERS[reader][0]
    if not os.path.isfile(os.environ.get(variable, "")):
        return f"{variable} names no jar"
    return None if shutil.which("java") and shutil.which("javac") else "there is no JDK"


def as_hyperstack(content: Content) -> Any:
    """In the order TZCYX, with colours as channels."""
    axes = content.axes.replace("s", "c")
    absent = "".join(axis for axis in "tzcyx" if axis not in axes)
    values = content.values.reshape(*content.values.shape, *[1] * len(absent))
    return values.transpose([(axes + absent).index(axis) for axis in "tzcyx"])


def is_same_step(wanted: tuple[float, str], seen: tuple[float, str] | None) -> bool:
    if seen is None or seen[1] not in UNITS:
        return False
    (base, factor), (seen_base, seen_factor) = UNITS[wanted[1]], UNITS[seen[1]]
    is_close = math.isclose(wanted[0] * factor, seen[0] * seen_factor, rel_tol=1e-6)
    return base == seen_base and is_close


def differences(wanted: Content, seen: Content) -> Iterator[str]:
    put, got = as_hyperstack(wanted), as_hyperstack(seen)
    if put.shape != got.shape:
        yield f"TZCYX is {got.shape}, not {put.shape}"
    elif (wrong := (put != got) & ~(np.isnan(put) & np.isnan(got))).any():
        yield f"{wrong.sum()} values differ, as {got[wrong][0]} for {put[wrong][0]}"
    for axis, step in wanted.spacing.items():
        if not is_same_step(step, seen.spacing.get(axis)):
            yield f"the spacing of {axis} is {seen.spacing.get(axis)}, not {step}"
    for key, fact in wanted.facts.items():
        if seen.facts.get(key) != fact:
            yield f"{key}: {seen.facts.get(key)}, not {fact}"


def faults_in(reader: str, cases: Sequence[Case], folder: Path) -> list[str]:
    """One for each file that the reader does not see as it was meant."""
    read: Callable[[Path], Content | None] = from_java
    if reader in JAVA_READERS:
        variable, program = JAVA_READERS[reader]
        java = ("java", "-Djava.awt.headless=true", "-cp", os.path.abspath(os.environ[variable]))
        run(*java, HERE / program, *(folder / case.output for case in cases), cwd=folder)
    else:
        read = PYTHON_READERS[reader][1]
    faults = []
    for case in cases:
        try:
            seen = read(folder / case.output)
            found = list(differences(case.wanted, seen)) if seen else []
        except Exception as error:  # each reader has its own kinds
            found = [f"{type(error).__name__}: {error}"]
        if found:
            faults.append("\n    ".join([f"  voxwave {case.arguments} -o {case.output}", *found]))
    return faults


def write(voxwave: Path, folder: Path, case: Case) -> None:
    run(voxwave, *case.arguments.split(), "-o", case.output, "--device", "cpu", cwd=folder)


def check(voxwave: Path, folder: Path) -> bool:
    """Whether some reader ran, and none found a fault."""
    absent = {reader: why_absent(reader) for reader in (*JAVA_READERS, *PYTHON_READERS)}
    cases = [*microscopy_cases(folder), *map_cases(folder), *other_cases(folder)]
    cases = [case for case in cases if not all(absent[reader] for reader in case.readers)]
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        list(pool.map(partial(write, voxwave, folder), cases))
    passed = failed = 0
    for reader, cause in absent.items():
        if cause:
            print(f"{reader}: skipped, since {cause}")
            continue
        own = [case for case in cases if reader in case.readers]
        faults = faults_in(reader, own, folder)
        print(f"{reader}: {len(own) - len(faults)} of {len(own)} files right", *faults, sep="\n")
        passed, failed = passed + len(own) - len(faults), failed + len(faults)
    skipped = ", ".join(reader for reader, cause in absent.items() if cause)
    print(f"{passed} passed, {failed} failed" + (f"; skipped: {skipped}" if skipped else ""))
    return bool(passed) and not failed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voxwave", type=Path, help="the command, from any environment")
    voxwave = parser.parse_args().voxwave.absolute()
    with tempfile.TemporaryDirectory(prefix="voxwave-readers-") as name:
        try:
            is_right = check(voxwave, Path(name))
        except Failure as failure:
            sys.exit(f"The check could not run:\n{failure}")
    sys.exit(not is_right)


if __name__ == "__main__":
    main()
