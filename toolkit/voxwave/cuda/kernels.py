"""Kernels specialised from ``.cu`` templates, compiled by NVRTC and cached on disk."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from voxwave.cuda.runtime import compiler_for, load_cupy
from voxwave.system.host import usable_cores
from voxwave.system.session import current_session

#: Shared memory that every card gives a block without being asked.
DEFAULT_SHARED_MEMORY = 48 * 1024
# CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES in the driver.
_MOST_DYNAMIC_SHARED = 8
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


@dataclass(frozen=True)
class Kernel:
    """One specialisation of a template, whose entry point is named like its file."""

    template: Path
    macros: tuple[tuple[str, str | int], ...]

    @classmethod
    def of(cls, module: str, name: str, /, **macros: str | int) -> Self:
        """Return the template of this name that lies beside a module's ``__file__``."""
        return cls(Path(module).with_name(f"{name}.cu"), tuple(macros.items()))

    @property
    def name(self) -> str:
        return self.template.stem

    def source(self) -> str:
        macros = "".join(f"#define {name} {value}\n" for name, value in self.macros)
        return macros + _with_includes(self.template)


def _with_includes(path: Path) -> str:
    """Included files are pasted in, so that they count in the cache's key."""

    def included(line: re.Match[str]) -> str:
        beside = path.parent / line[1]
        return _with_includes(beside if beside.exists() else Path(__file__).with_name(line[1]))

    return _INCLUDE.sub(included, path.read_text("utf-8"))


@dataclass(frozen=True)
class Launch:
    """A kernel with its geometry, and the arguments that follow the arrays.

    CuPy checks no argument, so each must be a NumPy value of the type that the kernel declares.
    """

    kernel: Kernel
    blocks: int
    threads: tuple[int, ...]
    shared_bytes: int
    arguments: tuple[Any, ...]
    _functions: dict[int, Any] = field(default_factory=dict, init=False, compare=False, repr=False)

    def __call__(self, device: int, *arrays: Any) -> None:
        if _thread.ahead:
            _thread.ahead(self.kernel, device)
            return
        function = self._functions.get(device) or self._function(device)
        function((self.blocks,), self.threads, arrays + self.arguments, self.shared_bytes)

    def _function(self, device: int) -> Any:
        loaded = _loaded.get((self.kernel, device)) or _load(self.kernel, device)
        if self.shared_bytes > DEFAULT_SHARED_MEMORY // 2:  # a kernel's own arrays count too
            _allow_shared_memory(loaded, self.shared_bytes)
        return self._functions.setdefault(device, loaded)


def by_value(*fields: Any) -> Any:
    """Pack arrays or bytes into a struct argument. CuPy passes one element by value."""
    packed = bytearray().join([one if type(one) is bytes else one.tobytes() for one in fields])
    return np.frombuffer(packed, _opaque(len(packed)))


@cache
def _opaque(size: int) -> np.dtype[np.void]:
    return np.dtype((np.void, size))


class _Thread(threading.local):
    #: How long it has waited for kernels to compile or load.
    seconds = 0.0
    #: What takes the place of a launch, within ``compiling_ahead``.
    ahead: Callable[[Kernel, int], None] | None = None


_loaded: dict[tuple[Kernel, int], Any] = {}
_lock = threading.Lock()
_thread = _Thread()


def loading_seconds() -> float:
    """Return how long this thread has waited for kernels to compile or load, in all."""
    return _thread.seconds


@contextmanager
def compiling_ahead() -> Iterator[None]:
    """Within this, the thread launches nothing: each kernel starts compiling in the background."""
    compilers = current_session().threads(usable_cores(), "compiler")
    seen: set[tuple[Kernel, int]] = set()

    def start(kernel: Kernel, device: int) -> None:
        if (kernel, device) not in seen and (kernel, device) not in _loaded:
            seen.add((kernel, device))
            compilers.submit(compiler_for(device).compile, kernel.name, kernel.source())

    _thread.ahead = start
    try:
        yield
    finally:
        _thread.ahead = None


def _load(kernel: Kernel, device: int) -> Any:
    start = time.perf_counter()
    compiler = compiler_for(device)
    source = kernel.source()
    if not compiler.has(kernel.name, source):
        current_session().on_missing_kernel()
    function = _loaded.setdefault((kernel, device), compiler.load(kernel.name, source))
    _thread.seconds += time.perf_counter() - start
    return function


def _allow_shared_memory(function: Any, size: int) -> None:
    driver = load_cupy().cuda.driver
    with _lock:
        if driver.funcGetAttribute(_MOST_DYNAMIC_SHARED, function.ptr) < size:
            driver.funcSetAttribute(function.ptr, _MOST_DYNAMIC_SHARED, size)
