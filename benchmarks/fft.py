"""fft on arrays in memory: `python benchmarks/fft.py gpu` or `... cpu`."""

import math
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import scipy.fft

import voxwave
from measuring import floor_milliseconds, gpu_milliseconds, rehearse, wall_milliseconds
from reporting import Table, benchmark, cell, count_text, main, pair, shape_text
from voxwave.cuda.runtime import load_cupy, open_gpu
from voxwave.system.session import cores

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
LONG = (97, 1000, 1024, 4096)
WHOLE = ((4096, 4096), (512, 512, 512))
#: Lengths, with the radices to give for them.
PLANS = ((120, "4,5,6"), (4096, 2), (4096, 4), (48000, 16), (2**20, 16))
CUFFT = "cuFFT, through `cupy.fft`"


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


def measure(case: Case) -> tuple[float, float | None]:
    """Our time and cupy.fft's, as multiples of the floor."""
    cupy = load_cupy()
    out = voxwave.fft(case.x, **case.options)
    check(case, out)
    floor = floor_milliseconds(case.x, out)
    ours = gpu_milliseconds(partial(voxwave.fft, case.x, out=out, **case.options))
    theirs = None
    if "storage" not in case.options:
        theirs = gpu_milliseconds(partial(case.peer, cupy.fft, case.x), 9) / floor
        cupy.fft.config.get_plan_cache().clear()
    return ours / floor, theirs


def measure_batch(kind: str, length: int, **options: Any) -> tuple[float, float | None]:
    case = batch_case(kind, length)
    return measure(case._replace(options=case.options | options))


def measure_whole(kind: str, shape: tuple[int, ...]) -> tuple[float, float | None]:
    return measure(make_case(kind, shape, tuple(range(len(shape)))))


@benchmark("fft-short", "fft-long", "fft-plans", device="gpu")
def gpu() -> Iterator[Table]:
    open_gpu()
    short = {kind: [partial(measure_batch, kind, n) for n in SHORT] for kind in KINDS}
    long = {f"batches of {n}": [partial(measure_batch, k, n) for k in KINDS[:4]] for n in LONG}
    long |= {shape_text(s): [partial(measure_whole, k, s) for k in KINDS[:4]] for s in WHOLE}
    plans = {
        (n, given): [partial(measure_batch, KINDS[0], n, radix=one) for one in (given, "auto")]
        for n, given in PLANS
    }
    rehearse(call for table in (short, long, plans) for row in table.values() for call in row)

    rows = []
    for kind, calls in short.items():
        ours, theirs = zip(*(call() for call in calls), strict=True)
        peer = "not offered" if theirs[0] is None else f"{cell(min(theirs))}–{cell(max(theirs))}"
        label = f"complex, {kind} storage" if kind.endswith("float16") else kind
        rows.append([label, statistics.geometric_mean(ours), max(ours), peer])
    yield Table("fft-short", ["transform", "geometric mean", "worst", CUFFT], rows)

    rows = [[label, *(pair(*call()) for call in calls)] for label, calls in long.items()]
    yield Table("fft-long", ["case", *KINDS[:4]], rows)

    rows = [
        [count_text(length), radix, *(call()[0] for call in calls)]
        for (length, radix), calls in plans.items()
    ]
    yield Table("fft-plans", ["length", "radix", "given", "`auto`"], rows)


@benchmark("fft-cpu", device="cpu")
def cpu() -> Iterator[Table]:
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
        times = map(wall_milliseconds, (*ours, peer), (5, 1, 5))
        label = shape_text(shape) if len(axes) > 1 else f"{count_text(shape[0])} batches of 120"
        rows.append([label, radix, *times])
    yield Table("fft-cpu", ["case", "radix", "`auto`", "given", "`scipy.fft`"], rows)


if __name__ == "__main__":
    main()
