"""Filling the kernel cache, by running the usual operations on small arrays of the usual types."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

import voxwave
from voxwave.cuda.kernels import compiling_ahead
from voxwave.cuda.runtime import Gpu, device_errors, load_cupy
from voxwave.ops.label.narrowing import Narrow
from voxwave.ops.shared.calling import call, forget_bindings

Call = Callable[[], object]

_TYPES = ("uint8", "uint16", "float32")
# Kernels are chosen by the alignment of rows, and these have that of a camera's images.
_SHAPES = ((1024, 1024), (64, 256, 256))
_SIGMAS = (1, 1.5, 2, 3, 4)
_SIGNAL_LENGTH = 2**16


def fill_kernel_cache(gpu: Gpu) -> None:
    cupy = load_cupy()
    with device_errors(), cupy.cuda.Device(gpu.index) as device, warnings.catch_warnings():
        warnings.simplefilter("ignore", voxwave.VoxwaveWarning)
        calls = list(usual_calls(cupy.asarray))
        _start_compiling(calls)
        # This waits for our kernels, and compiles those of CuPy.
        for one in calls:
            one()
        device.synchronize()


def _start_compiling(calls: list[Call]) -> None:
    cupy = load_cupy()

    def zeroed(size: int) -> Any:
        # No kernel runs, so this is what steps find as their results.
        memory = cupy.get_default_memory_pool().malloc(size)
        memory.memset_async(0, size)
        return memory

    with cupy.cuda.using_allocator(zeroed), compiling_ahead():
        for one in calls:
            with suppress(Exception):  # a step may not bear zeros, and then compiles in its turn
                one()
    forget_bindings()


def usual_calls(to_device: Callable[[Any], Any]) -> Iterator[Call]:
    random = np.random.default_rng(0)
    for shape in _SHAPES:
        values = random.integers(0, 200, shape, np.uint8)
        mask = to_device(values > 190)
        labels = to_device(values.astype(np.int32))
        for connectivity in range(1, len(shape) + 1):
            for min_size in 1, 50:
                yield partial(voxwave.label, mask, connectivity=connectivity, min_size=min_size)
        yield partial(call, Narrow, labels, {})
        for dtype in _TYPES:
            image = to_device(values.astype(dtype))
            yield from _on_image(image)
            # Labels are int32 within a chain, and uint16 once they have been written.
            for objects in labels, to_device(values.astype(np.uint16)):
                yield partial(voxwave.reduce, image, "size,mean,centroid", by=objects)
                yield partial(voxwave.reduce, objects, "count,mean,centroid", of=image)
    yield from _on_signal(to_device(random.random(_SIGNAL_LENGTH, np.float32)), to_device)


def _on_image(image: Any) -> Iterator[Call]:
    yield partial(voxwave.median, image, 3)
    yield partial(voxwave.median, image, 3, axes=(-2, -1))
    for size in 15, 51:
        yield partial(voxwave.morph, image, "tophat", size, axes=(-2, -1))
    for op in "erode", "dilate":
        yield partial(voxwave.morph, image, op, 3)
    for sigma in _SIGMAS:
        yield partial(voxwave.smooth, image, sigma)
        yield partial(voxwave.log, image, sigma)
    yield partial(voxwave.calc, image, "x > otsu(x)")
    yield partial(voxwave.compare, image, "gt", 100)
    for op in "max", "mean":
        yield partial(voxwave.reduce, image, op, axes=0)
    yield partial(voxwave.fft, image)
    yield partial(voxwave.fft, image, real=True, spectrum="power")


def _on_signal(signal: Any, to_device: Callable[[Any], Any]) -> Iterator[Call]:
    yield partial(
        voxwave.fft, signal, real=True, frame=1024, window="hann", spectrum="psd", average="mean"
    )
    times = np.arange(len(signal), dtype=float)
    for method in "linear", "pchip":
        yield partial(
            voxwave.interp, to_device(times), signal, to_device(times[:-1] + 0.5), method=method
        )
