"""The cache of compiled kernels on disk, which any number of threads and processes can fill.

CuPy's own cannot say whether it holds a kernel, and loads the compiler even to look one up.
"""

import fcntl
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from voxwave.cuda import driver

#: Subnormal floats are flushed, as in CuPy's own kernels.
COMPILE_OPTIONS = ("--std=c++17", "-ftz=true")
_DIGEST_BYTES = 20


class Compiler:
    """For one kind of card."""

    def __init__(self, cupy: Any, folder: Path, capability: str) -> None:
        self._cupy = cupy
        self._folder = folder
        self._capability = capability
        # Machines with other releases may share a home folder.
        self._setting = f"{capability} {COMPILE_OPTIONS} {_releases(cupy)}"

    def has(self, name: str, source: str) -> bool:
        return self._path(name, source).exists()

    def compile(self, name: str, source: str) -> Path:
        """Return the kernel's file. If somebody else is making it, wait for that."""
        path = self._path(name, source)
        if path.exists():
            return path
        self._folder.mkdir(parents=True, exist_ok=True)
        claim = path.with_suffix(".lock")
        with open(claim, "wb") as lock:
            with suppress(OSError):  # without locks, it is only compiled twice
                fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                code, _ = self._cupy.cuda.compiler.compile_using_nvrtc(
                    source, COMPILE_OPTIONS, self._capability, f"{name}.cu"
                )
                partial = path.with_suffix(f".{os.urandom(6).hex()}")
                partial.write_bytes(code + _digest(code))
                partial.replace(path)
            claim.unlink(missing_ok=True)
        return path

    def load(self, name: str, source: str) -> Any:
        """Return the kernel's function, on the current device."""
        path = self.compile(name, source)
        stored = path.read_bytes()
        if _digest(stored[:-_DIGEST_BYTES]) != stored[-_DIGEST_BYTES:]:  # as after a power cut
            path.unlink(missing_ok=True)
            stored = self.compile(name, source).read_bytes()
        module = self._cupy.cuda.Module()
        module.load(stored[:-_DIGEST_BYTES])
        return module.get_function(name)

    def _path(self, name: str, source: str) -> Path:
        key = _digest(f"{self._setting}\n{source}".encode()).hex()
        return self._folder / f"{name}-{key}.cubin"


def _digest(data: bytes) -> bytes:
    import hashlib  # a call on the CPU would wait for it in vain

    return hashlib.blake2b(data, digest_size=_DIGEST_BYTES).digest()


def _releases(cupy: Any) -> str:
    return f"{cupy.__version__} {cupy.cuda.runtime.runtimeGetVersion()} {driver.cuda_version()}"
