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
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from reader_cases import (
    ARROW,
    BIO_FORMATS,
    IMAGEJ,
    ITK,
    NETCDF,
    OME_ZARR,
    RASTERIO,
    SCHEMA,
    SCIPY,
    XARRAY,
    Case,
    Content,
    all_cases,
)

HERE = Path(__file__).resolve().parent
UNITS = {
    **dict.fromkeys(("s", "sec", "second"), ("s", 1.0)),
    **dict.fromkeys(("ms", "millisecond"), ("s", 1e-3)),
    **dict.fromkeys(("nm", "nanometer"), ("m", 1e-9)),
    **dict.fromkeys(("um", "µm", "micron", "micrometer"), ("m", 1e-6)),
    "mm": ("m", 1e-3),
    "angstrom": ("m", 1e-10),
    "cm": ("m", 1e-2),
    **dict.fromkeys(("m", "metre", "meter"), ("m", 1.0)),
}


class Failure(Exception):
    """Why a file was not written, or not read."""


def run(*command: str | Path, cwd: Path) -> None:
    done = subprocess.run(
        command, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=900
    )
    if done.returncode:
        raise Failure(f"{' '.join(map(str, command))}: status {done.returncode}\n{done.stderr}")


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


def with_itk(path: Path) -> Content:
    itk = import_module("SimpleITK")
    image = itk.ReadImage(path)
    axes = "zyx"[-image.GetDimension() :]
    unit = "angstrom" if path.suffix == ".mrc" else "mm"
    spacing = {axis: (step, unit) for axis, step in zip("xyz", image.GetSpacing(), strict=False)}
    colours = "s" if image.GetNumberOfComponentsPerPixel() > 1 else ""
    return Content(itk.GetArrayFromImage(image), axes + colours, spacing)


def with_xarray(path: Path) -> Content:
    options = {"engine": "zarr", "consolidated": False} if path.is_dir() else {}
    with import_module("xarray").open_dataarray(path, **options) as array:
        facts = {name: array[name].values.tolist() for name in array.dims}
        return Content(array.values, "tyx", facts=facts | {"name": array.name, **array.attrs})


def with_scipy(path: Path) -> Content:
    if path.suffix == ".mtx":
        return Content(import_module("scipy.io").mmread(path), "yx")
    if path.suffix == ".npz":
        return Content(import_module("scipy.sparse").load_npz(path).toarray(), "yx")
    values = import_module("scipy.io").loadmat(path)["data"]
    return Content(values, "zyx", facts={"type": values.dtype.name})


def with_arrow(path: Path) -> Content:
    columns = import_module("pyarrow.parquet").read_table(path).to_pydict()
    if "time" not in columns:
        return Content(np.array(list(columns.values())).T, "tc", facts={"names": list(columns)})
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
    ITK: (("SimpleITK",), with_itk),
    XARRAY: (("xarray", "netCDF4", "zarr"), with_xarray),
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
    cases = [
        case for case in all_cases(folder) if not all(absent[reader] for reader in case.readers)
    ]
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
