"""The hardware and the software that figures are measured on."""

import os
import platform
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from importlib import metadata
from multiprocessing import get_context
from pathlib import Path

import voxwave
from reporting import Table
from voxwave.cuda import driver
from voxwave.cuda.runtime import Gpu, open_gpu
from voxwave.system.host import processor_name
from voxwave.system.session import cores

#: Each library, and a pattern for the names of the packages that hold it.
HOST_LIBRARIES = {
    "NumPy": "numpy",
    "SciPy": "scipy",
    "OpenCV": "opencv-python.*",
    "tifffile": "tifffile",
    "PyArrow": "pyarrow",
    "Dask": "dask",
}
GPU_LIBRARIES = {
    "CuPy": r"cupy(-cuda\w+)?",
    "cuCIM": r"cucim(-cu\d+)?",
    "cuFFT": r"nvidia-cufft(-cu\d+)?",
    "cuSPARSE": r"nvidia-cusparse(-cu\d+)?",
    "PyTorch": "torch",
}


def find_gpu() -> Gpu:
    """Opened in another process: a context held here would shorten the start of timed ones."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(open_gpu).result()


def _processor() -> str:
    return f"{cores()} cores of " + re.sub(r"\((R|TM)\)| Processor| CPU| @.*", "", processor_name())


def hardware(gpu: Gpu | None) -> str:
    return f"{gpu.name} with {_processor()}" if gpu else _processor()


def _versions(libraries: dict[str, str]) -> str:
    packages = [
        (str(package.name).lower().replace("_", "-"), package.version)
        for package in metadata.distributions()
    ]
    found = {
        library: version
        for library, pattern in libraries.items()
        for name, version in reversed(packages)  # the first on the path is the one imported
        if re.fullmatch(pattern, name)
    }
    return ", ".join(f"{library} {version}" for library, version in found.items())


def _file_system(folder: Path) -> str:
    with suppress(OSError, StopIteration):
        kinds = dict(line.split()[1:3] for line in Path("/proc/mounts").read_text().splitlines())
        return next(kinds[str(one)] for one in (folder, *folder.parents) if str(one) in kinds)
    return "unknown"


def description(gpu: Gpu | None) -> Table:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    ours = f"voxwave {voxwave.__version__}, Python {platform.python_version()}"
    rows = [
        ["processor", f"{_processor()}, with {memory / 2**30:.0f} GiB of memory"],
        ["GPU", gpu.name if gpu else "none"],
        ["file system", _file_system(Path(tempfile.gettempdir()).resolve())],
        ["software", f"{ours}, {_versions(HOST_LIBRARIES)}"],
    ]
    if gpu and (cuda := driver.cuda_version()):
        software = f"a driver for CUDA {cuda[0]}.{cuda[1]}, {_versions(GPU_LIBRARIES)}"
        rows.append(["GPU software", software])
    return Table("machine", ["part", "what"], rows)
