"""`convert` to NPY, beside a script on each format's own library: `python benchmarks/formats.py`.

BENCHMARK_SCALE shrinks the files for a trial, as in 0.05.
"""

import os
import sys
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from measuring import VOXWAVE, process_usage
from reporting import Table, benchmark, main, pair
from stacks import measure

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))

import vendor_files

SCALE = float(os.environ.get("BENCHMARK_SCALE", 1))
SIDE = 1024
#: Planes of 2 MiB each, in a file that is timed and in one of 15 GiB.
PLANES = 256
MANY_PLANES = 7680
MOST_MEBIBYTES = 1536


class Row(NamedTuple):
    title: str
    ending: str
    #: The module that the format needs.
    library: str
    #: Writes a file of these planes, which are uint16.
    write: Callable[[Path, np.ndarray], object]
    #: Lines that read the file at ``path`` into ``data``, with the axes in our order.
    script: str
    #: Writes so many planes of zeros quickly, if the library reads the format by region.
    write_zeros: Callable[[Path, int], object] | None = None
    #: Fewer, for a format that is slow to write.
    planes: int = PLANES


def zeros(count: int) -> np.ndarray:
    return np.broadcast_to(np.uint16(0), (count, SIDE, SIDE))


def write_nd2(path: Path, planes: np.ndarray | list[int]) -> None:
    vendor_files.write_nd2(path, planes, {"Z": len(planes)}, (SIDE, SIDE, 1))


def write_czi(path: Path, planes: np.ndarray, compress: bool = False) -> None:
    tiles = ((plane, {"plane": {"Z": z}}) for z, plane in enumerate(planes))
    vendor_files.write_czi(path, tiles, compress)


def write_mrc(path: Path, planes: np.ndarray) -> None:
    import mrcfile

    with mrcfile.new_mmap(path, planes.shape, mrc_mode=6) as file:
        file.data[...] = planes


def write_mrc_zeros(path: Path, count: int) -> None:
    import mrcfile

    mrcfile.new_mmap(path, (count, SIDE, SIDE), mrc_mode=6).close()


def write_nifti(path: Path, planes: np.ndarray) -> None:
    import nibabel

    nibabel.save(nibabel.Nifti1Image(planes.T, np.eye(4)), path)


def write_nifti_zeros(path: Path, count: int) -> None:
    import nibabel

    header = nibabel.Nifti1Image(zeros(count).T, np.eye(4)).header
    with path.open("wb") as file:
        header.write_to(file)
        file.truncate(header.get_data_offset() + zeros(count).nbytes)


def write_edf(path: Path, planes: np.ndarray) -> None:
    rows = planes.reshape(32, -1)
    vendor_files.write_edf(path, [(f"E{n}", 256, "uV", row / 10) for n, row in enumerate(rows)])


def write_edf_zeros(path: Path, count: int) -> None:
    """Its result is twice as large, in float32."""
    import edfio

    signal = edfio.EdfSignal(np.zeros(256), 256, physical_range=(-16384, 16383.5))
    edfio.Edf([signal] * 32).write(path)
    records = zeros(count).size // (32 * 256)
    with path.open("r+b") as file:
        file.seek(236)
        file.write(f"{records:<8}".encode())
        file.truncate(33 * 256 + zeros(count).nbytes)


def write_picture(path: Path, planes: np.ndarray) -> None:
    """Write the planes below each other, as one picture. A JPEG gets 8 bits."""
    import imagecodecs

    picture = planes.reshape(-1, SIDE)
    imagecodecs.imwrite(path, picture if path.suffix == ".png" else (picture // 2).astype("u1"))


PICTURE_SCRIPT = "import imagecodecs; data = imagecodecs.imread(path)"


def write_netcdf3(path: Path, planes: np.ndarray) -> None:
    """Write a record for each plane, in float32, beside its time."""
    from scipy.io import netcdf_file

    with netcdf_file(path, "w", version=2) as file:
        for name, length in ("time", None), ("y", SIDE), ("x", SIDE):
            file.createDimension(name, length)
        file.createVariable("time", "f8", ["time"])[:] = np.arange(len(planes))
        file.createVariable("v", "f4", ["time", "y", "x"])[:] = planes


def write_netcdf3_zeros(path: Path, count: int) -> None:
    """Its result is twice as large, in float32."""
    write_netcdf3(path, zeros(1))
    with path.open("r+b") as file:
        file.seek(4)
        file.write(count.to_bytes(4))
        file.truncate(path.stat().st_size + (count - 1) * (8 + 4 * SIDE * SIDE))


def write_imaris(path: Path, planes: np.ndarray, sparse: bool = False) -> None:
    """Write two channels, in the chunks and with the compression that Imaris uses."""
    import hdf5_files

    channels = planes.reshape(1, 2, len(planes) // 2, SIDE, SIDE)
    settings = {"compression": "gzip", "compression_opts": 2}
    hdf5_files.write_imaris(path, channels, (16, 128, 256), sparse=sparse, **settings)
    if sparse:  # A file far smaller than its data would be refused as damaged.
        os.truncate(path, planes.nbytes // 1000)


NETCDF3_SCRIPT = """
from scipy.io import netcdf_file
data = netcdf_file(path, mmap=False).variables["v"][:].astype("float32")
"""
IMARIS_SCRIPT = """
import h5py
channels = h5py.File(path)["DataSet/ResolutionLevel 0/TimePoint 0"].values()
sizes = [int(next(iter(channels)).attrs[f"ImageSize{axis}"].tobytes()) for axis in "ZYX"]
data = numpy.stack([one["Data"][tuple(map(slice, sizes))] for one in channels])
"""
NIFTI_SCRIPT = "import nibabel; data = numpy.asanyarray(nibabel.load(path).dataobj).T"
CZI_SCRIPT = """
from pylibCZIrw import czi
with czi.open_czi(path) as file:
    count = file.total_bounding_box["Z"][1]
    data = numpy.stack([file.read(plane={"Z": z})[..., 0] for z in range(count)])
"""
EDF_SCRIPT = """
import edfio
data = numpy.stack([one.data for one in edfio.read_edf(path).signals], 1, dtype="float32")
"""
ROWS = [
    Row(
        "ND2",
        ".nd2",
        "nd2",
        write_nd2,
        "import nd2; data = nd2.imread(path)",
        lambda path, count: write_nd2(path, [0] * count),
    ),
    Row(
        "CZI",
        ".czi",
        "pylibCZIrw",
        write_czi,
        CZI_SCRIPT,
        lambda path, count: write_czi(path, zeros(count), compress=True),
    ),
    Row(
        "LIF",
        ".lif",
        "liffile",
        lambda path, planes: vendor_files.write_lif(path, [("a", "ZYX", planes)]),
        "import liffile; data = liffile.imread(path)",
        lambda path, count: vendor_files.write_lif(path, [("a", "ZYX", zeros(count))], True),
    ),
    Row(
        "MRC",
        ".mrc",
        "mrcfile",
        write_mrc,
        "import mrcfile; data = mrcfile.read(path)",
        write_mrc_zeros,
    ),
    Row("NIfTI", ".nii", "nibabel", write_nifti, NIFTI_SCRIPT, write_nifti_zeros),
    Row("NIfTI, gzipped", ".nii.gz", "nibabel", write_nifti, NIFTI_SCRIPT, planes=64),
    Row("EDF", ".edf", "edfio", write_edf, EDF_SCRIPT, write_edf_zeros, planes=32),
    Row("NetCDF-3", ".nc", "scipy", write_netcdf3, NETCDF3_SCRIPT, write_netcdf3_zeros, planes=128),
    Row(
        "Imaris",
        ".ims",
        "h5py",
        write_imaris,
        IMARIS_SCRIPT,
        lambda path, count: write_imaris(path, zeros(count), sparse=True),
        planes=120,
    ),
    Row("PNG", ".png", "imagecodecs", write_picture, PICTURE_SCRIPT, planes=32),
    Row("JPEG", ".jpg", "imagecodecs", write_picture, PICTURE_SCRIPT, planes=32),
]


def scaled(count: int) -> int:
    """Return an even number, which two channels can share."""
    return 2 * max(2, round(count * SCALE / 2))


def convert(source: Path, target: Path) -> list[object]:
    return [*VOXWAVE, "convert", source, "-o", target]


def require_same(ours: Path, theirs: Path) -> None:
    first = np.load(ours, "r")
    second = np.load(theirs, "r")
    assert (first.shape, first.dtype) == (second.shape, second.dtype)
    assert np.allclose(first, second, 1e-6) if first.dtype.kind == "f" else (first == second).all()


@benchmark("formats", device="cpu")
def speed(folder: Path) -> Iterator[Table]:
    # Shot noise compresses as a camera's data does. Planes repeat too far apart to help gzip.
    noise = np.random.default_rng(0).poisson(300, (4, SIDE, SIDE)).astype("u2")
    target = folder / "out.npy"
    checked = folder / "checked.npy"
    lines = []
    for row in (row for row in ROWS if find_spec(row.library)):
        source = folder / f"in{row.ending}"
        row.write(source, noise[np.arange(scaled(row.planes)) % len(noise)])
        code = f"import sys, numpy\npath = sys.argv[1]\n{row.script}\nnumpy.save(sys.argv[2], data)"
        process_usage(convert(source, checked))
        commands = [convert(source, target), [sys.executable, "-c", code, source, target]]
        ours, theirs = measure(commands, target, 3, warm_up=False)
        require_same(checked, target)
        size = round(source.stat().st_size / 2**20)
        memory = pair(ours.mebibytes, theirs.mebibytes)
        lines.append([row.title, size, ours.seconds, theirs.seconds, memory])
        for path in source, target, checked:
            path.unlink()
    header = ["format", "MiB", "voxwave, s", "the script, s", "their memory, MiB"]
    yield Table("formats", header, lines)


@benchmark("large_formats", device="cpu")
def memory(folder: Path) -> Iterator[Table]:
    """The inputs are sparse, but an output needs up to 30 GiB of disk."""
    target = folder / "out.npy"
    lines = []
    for row in ROWS:
        if row.write_zeros is None or not find_spec(row.library):
            continue
        source = folder / f"in{row.ending}"
        planes = zeros(scaled(MANY_PLANES))
        row.write_zeros(source, len(planes))
        usage = process_usage(convert(source, target))
        result = np.load(target, "r")
        assert result.size == planes.size and not result[-1].any()
        assert usage.mebibytes < MOST_MEBIBYTES, row.title
        lines.append([row.title, planes.nbytes / 2**30, usage.seconds, usage.mebibytes])
        del result
        source.unlink()
        target.unlink()
    yield Table("large_formats", ["format", "GiB", "s", "memory, MiB"], lines)


if __name__ == "__main__":
    main()
