"""fft on arrays in memory: `python benchmarks/fft.py gpu` or `... cpu`."""

import math
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import scipy.fft

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, print_table, wall_seconds
from voxwave.core.host import cores
from voxwave.cuda.runtime import load_cupy, open_gpu

SAMPLES = 2**26
SHORT = (8, 12, 16, 20, 24, 32, 40, 48, 60, 80, 96, 120, 144)
KINDS = (
    "complex forward",
    "complex inverse",
    "real forward",
    "real inverse",
    "magnitude of real forward",
    "complex along the first axis",
    "float16",
    "bfloat16",
)


class Case(NamedTuple):
    x: Any
    options: dict[str, Any]
    #: The same with ``numpy.fft`` or ``cupy.fft``, given that module and an array.
    peer: Callable[[Any, Any], Any]


def make_case(kind: str, shape: tuple[int, ...], axes: tuple[int, ...]) -> Case:
    """``shape`` is that of the signal."""
    cupy, lengths = load_cupy(), [shape[axis] for axis in axes]
    options: dict[str, Any] = {"axes": axes, "inverse": "inverse" in kind, "real": "real" in kind}
    name = "i" * options["inverse"] + "r" * options["real"] + "fftn"
    if kind == "real inverse":
        shape, options["n"] = (*shape[:-1], shape[-1] // 2 + 1), shape[-1]
    is_real = kind.endswith("real forward")
    x = cupy.random.default_rng(0).random(shape if is_real else (*shape, 2), dtype="float32") - 0.5
    if kind == "bfloat16":
        x = (x.view("uint32") >> 16).astype("uint16").view(ml_dtypes.bfloat16)
    if kind.endswith("float16"):
        options |= {"interleaved": True, "storage": kind}
        x = x.astype(kind) if kind == "float16" else x
    elif not is_real:
        x = x.view("complex64")[..., 0].copy()  # CuPy would copy a view in every call
    if kind == "real inverse":  # the spectrum of a real signal, which cuFFT takes for granted
        x = cupy.fft.rfftn(cupy.fft.irfftn(x, lengths, axes), lengths, axes)
    if kind.startswith("magnitude"):
        options["spectrum"] = "magnitude"

    def peer(module: Any, values: Any) -> Any:
        # Given a length, CuPy would copy the input; an even one is what it assumes anyway.
        if len(axes) > 1:
            result = getattr(module, name)(values, axes=axes)
        else:
            odd = lengths[0] if kind == "real inverse" and lengths[0] % 2 else None
            result = getattr(module, name.removesuffix("n"))(values, odd, axes[0])
        return abs(result) if "spectrum" in options else result

    return Case(x, options, peer)


def batch_case(kind: str, length: int) -> Case:
    count = SAMPLES // length
    if "first axis" in kind:
        return make_case(kind, (length, count), (0,))
    return make_case(kind, (count, length), (1,))


def check(case: Case, out: Any) -> None:
    """The last transforms of a batch against NumPy in float64; a single one against cuFFT."""
    axes, is_half = case.options["axes"], "storage" in case.options
    if len(axes) > 1:
        actual, expected = out, case.peer(load_cupy().fft, case.x)
    else:
        part = (slice(None), slice(-40, None)) if axes == (0,) else slice(-40, None)
        x, actual = case.x[part].get(), out[part].get()
        if is_half:
            x, actual = (pairs.astype("float64") @ [1, 1j] for pairs in (x, actual))
        expected = case.peer(np.fft, x.astype(np.result_type(x, "float64")))
    error = math.sqrt((abs(actual - expected) ** 2).sum() / (abs(expected) ** 2).sum())
    assert error < (4e-3 if is_half else 6e-7), (case.options, case.x.shape, error)


def measure(case: Case) -> tuple[float, float, float | None]:
    """The floor in milliseconds; and our time and cupy.fft's, as multiples of it."""
    cupy = load_cupy()
    out = voxwave.fft(case.x, **case.options)
    check(case, out)
    floor = floor_milliseconds(case.x, out)
    ours = gpu_milliseconds(partial(voxwave.fft, case.x, out=out, **case.options))
    theirs = None
    if "storage" not in case.options:
        theirs = gpu_milliseconds(partial(case.peer, cupy.fft, case.x), 9) / floor
        cupy.fft.config.get_plan_cache().clear()
    return floor, ours / floor, theirs


def on_gpu() -> None:
    title, rows = f"{open_gpu().name}: time as a multiple of the floor", []
    for kind in KINDS:
        _, ours, theirs = zip(*(measure(batch_case(kind, n)) for n in SHORT), strict=True)
        peer = "not offered" if theirs[0] is None else f"{min(theirs):.3g}–{max(theirs):.3g}"
        rows.append([kind, *ours, statistics.geometric_mean(ours), max(ours), peer])
    print_table(title, ["2^26 samples", *SHORT, "mean", "worst", "cupy.fft"], rows)

    shapes = [(SAMPLES // n, n) for n in (97, 1000, 1024, 4096)]
    cases = [(f"batches of {shape[1]}", shape, (1,)) for shape in shapes]
    cases += [("4096×4096", (4096, 4096), (0, 1)), ("512×512×512", (512,) * 3, (0, 1, 2))]
    rows = []
    for label, shape, axes in cases:
        times = [measure(make_case(kind, shape, axes))[1:] for kind in KINDS[:4]]
        rows.append([label, *(f"{ours:.3g} / {theirs:.3g}" for ours, theirs in times)])
    print_table("Longer transforms: voxwave / cupy.fft", ["case", *KINDS[:4]], rows)

    rows = []
    for length, radix in (120, "4,5,6"), (4096, 2), (4096, 4), (48000, 16), (2**20, 16):
        case = batch_case(KINDS[0], length)
        auto = measure(case)[1]
        rows.append(
            [
                length,
                radix,
                measure(case._replace(options={**case.options, "radix": radix}))[1],
                auto,
            ]
        )
    print_table("Given plans, complex forward", ["length", "radix", "given", "auto"], rows)


def on_cpu() -> None:
    rows = []
    for shape, axes, radix in ((2**17, 120), (1,), "4,5,6"), ((256, 256, 256), (0, 1, 2), 16):
        x = (np.random.default_rng(0).random((*shape, 2), np.float32) - 0.5).view("complex64")[
            ..., 0
        ]
        peer = partial(scipy.fft.fftn, x, axes=axes, workers=cores())
        ours = [partial(voxwave.fft, x, axes=axes, radix=plan) for plan in ("auto", radix)]
        expected = np.fft.fftn(x.astype("complex128"), axes=axes)
        for call in ours:
            assert np.linalg.norm(call() - expected) < 6e-7 * np.linalg.norm(expected)
        times = map(wall_seconds, (*ours, peer))
        rows.append(["×".join(map(str, shape)), axes, radix, *times])
    header = ["complex64", "axes", "radix", "auto", "given", "scipy.fft on all cores"]
    print_table(f"{cores()} cores, in seconds; each allocates its result", header, rows)


if __name__ == "__main__":
    {"gpu": on_gpu, "cpu": on_cpu}[sys.argv[1] if sys.argv[1:] else "gpu"]()
