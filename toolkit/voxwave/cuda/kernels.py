"""Kernels specialised from ``.cu`` templates, compiled by NVRTC and cached on disk by CuPy."""

import re
import threading
import time
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from voxwave.cuda.runtime import load_cupy

COMPILE_OPTIONS = ("--std=c++17",)
#: Shared memory that every card gives a block without being asked.
DEFAULT_SHARED_MEMORY = 48 * 1024
_INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)


@dataclass(frozen=True)
class Kernel:
    """One specialisation of a template, whose entry point is named like its file."""

    template: Path
    macros: tuple[tuple[str, str | int], ...]

    @classmethod
    def of(cls, module: str, name: str, /, **macros: str | int) -> Self:
        """The template of this name that lies beside a module's ``__file__``."""
        return cls(Path(module).with_name(f"{name}.cu"), tuple(macros.items()))

    @property
    def name(self) -> str:
        return self.template.stem

    def source(self) -> str:
        macros = "".join(f"#define {name} {value}\n" for name, value in self.macros)
        return macros + _with_includes(self.template)


def _with_includes(path: Path) -> str:
    """CuPy leaves included files out of its cache key, so they are pasted in."""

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
        function = self._functions.get(device) or self._function(device)
        function((self.blocks,), self.threads, arrays + self.arguments, self.shared_bytes)

    def _function(self, device: int) -> Any:
        loaded = _loaded.get((self.kernel, device)) or _load(self.kernel, device)
        if self.shared_bytes > DEFAULT_SHARED_MEMORY // 2:  # a kernel's own arrays count too
            _allow_shared_memory(loaded, self.shared_bytes)
        return self._functions.setdefault(device, loaded.kernel)


def by_value(*fields: Any) -> Any:
    """A struct of these arrays or bytes, as an argument. CuPy passes one element by value."""
    packed = bytearray().join([one if type(one) is bytes else one.tobytes() for one in fields])
    return np.frombuffer(packed, _opaque(len(packed)))


@cache
def _opaque(size: int) -> np.dtype[np.void]:
    return np.dtype((np.void, size))


class _Loading(threading.local):
    seconds = 0.0


_loaded: dict[tuple[Kernel, int], Any] = {}
_lock = threading.Lock()
_loading = _Loading()


def loading_seconds() -> float:
    """How long this thread has waited for kernels to compile or load, in all."""
    return _loading.seconds


def _load(kernel: Kernel, device: int) -> Any:
    start = time.perf_counter()
    with _lock:
        if (kernel, device) not in _loaded:
            function = load_cupy().RawKernel(kernel.source(), kernel.name, COMPILE_OPTIONS)
            function.compile()
            _loaded[kernel, device] = function
    _loading.seconds += time.perf_counter() - start
    return _loaded[kernel, device]


def _allow_shared_memory(function: Any, size: int) -> None:
    with _lock:
        if function.max_dynamic_shared_size_bytes < size:
            function.max_dynamic_shared_size_bytes = size
