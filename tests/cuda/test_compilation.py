"""Every kernel compiles for the oldest card that is supported, which takes no GPU."""

import numpy as np
import pytest

from engine_runs import fft_with
from support import ROOT
from voxwave.core.choices import METHODS
from voxwave.core.description import Description
from voxwave.core.inputs import HeldArray
from voxwave.core.passes import Passes
from voxwave.cuda.compiling import COMPILE_OPTIONS
from voxwave.cuda.elements import C_TYPES
from voxwave.cuda.kernels import Launch
from voxwave.cuda.runtime import Gpu
from voxwave.ops.align import gpu as align
from voxwave.ops.calc import running
from voxwave.ops.calc.step import Calc
from voxwave.ops.compare import gpu as compare
from voxwave.ops.deconvolve import gpu as deconvolve
from voxwave.ops.fft import welch
from voxwave.ops.filter import gpu as convolve
from voxwave.ops.interp import gpu as interp
from voxwave.ops.interp import sinc
from voxwave.ops.label import components
from voxwave.ops.label.watershed import gpu as watershed
from voxwave.ops.label.watershed import terrain
from voxwave.ops.morph import expanding, skeleton
from voxwave.ops.reduce import runs, tallies
from voxwave.ops.reduce.rolling import gpu as rolling
from voxwave.ops.shared import cast
from voxwave.ops.shared.distance import gpu as distance
from voxwave.ops.shared.expressions.functions import FUNCTIONS
from voxwave.ops.shared.expressions.gpu import Compiled
from voxwave.ops.shared.expressions.terms import Term
from voxwave.ops.shared.fourier import gpu as fft
from voxwave.ops.shared.recursion import gpu as recursion
from voxwave.ops.shared.separable import launches, tensor_cores, weighted
from voxwave.ops.shared.separable.kernel_parameters import Weighing
from voxwave.ops.shared.separable.stage import Stage, plan_passes
from voxwave.ops.shared.sparse import gpu as sparse
from voxwave.ops.shared.statistics import gpu as reduce
from voxwave.ops.shared.statistics.names import MOMENTS, Statistic
from voxwave.ops.shared.warping import copying
from voxwave.ops.shared.warping import gpu as warping
from voxwave.ops.shared.windows import ball_gpu, ranks_gpu
from voxwave.ops.shared.windows import gpu as morph
from voxwave.ops.shared.windows.tiling import Layout
from voxwave.ops.solve import gpu as solve
from voxwave.ops.spots import gpu as spots

TURING_SHARED_MEMORY = 64 * 1024
TURING = Gpu(0, "", (7, 5), 0, TURING_SHARED_MEMORY, 1, 1024)
AMPERE = Gpu(0, "", (8, 0), 0, 163 * 1024, 1, 2048)


def filter_launches(source, real, radius, laplacian, mode):
    shape, taps = (99, 99, 999 + radius % 2), np.ones(2 * radius + 1)
    stages = [Stage(shape, axis, mode, taps, taps if laplacian else None) for axis in range(3)]
    z, y, x = plan_passes(stages, tuple(map(range, shape)), 0.0)
    source, real = np.dtype(source), np.dtype(real)
    return [
        launches.column_launch(z, shape, source, real, source != real),
        launches.plane_launch(y, x, shape, source, real, source != real, TURING),
        *(
            launches.line_launches(
                one, [(taps, 0)] * (1 + laplacian), part, (source, real), False, TURING
            )[0]
            for one, part in ((x, shape), (z, (99, 1, 9)))
        ),
        *filter(None, [launches.volume_launch((z, y, x), shape, source, real, True, TURING)]),
    ]


def tensor_launches(gpu, source, radius, laplacian, mode):
    shape, taps = (999, 999 + radius % 2), np.ones(2 * radius + 1)
    stages = [Stage(shape, axis, mode, taps, taps if laplacian else None) for axis in range(2)]
    passes, source = plan_passes(stages, tuple(map(range, shape)), 0.0), np.dtype(source)
    terms = [(taps, 0)] * (1 + laplacian)
    fused = []
    if tensor_cores.takes_planes(*stages, np.dtype("f4"), gpu):
        fused.append(tensor_cores.plane_launch(*passes, shape, source, source != "f4", gpu))
    return [
        *fused,
        *(tensor_cores.axis_launch(p, terms, shape, source, gpu) for p in passes),
    ]


def weighted_launches(source, mode):
    shape, taps = (99, 99, 141), np.ones(29)
    stages = [Stage(shape, axis, mode, taps) for axis in range(3)]
    passes, types = (
        plan_passes(stages, tuple(map(range, shape)), 0.0),
        map(np.dtype, (source, "f4")),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(weighted, "describe_gpu", lambda _: AMPERE)
        return weighted.fused(passes, shape, *types, Weighing(1.0, True), 0)[:2]


FILTERS = [
    *[(code, "f4", 3, False, "reflect") for code in C_TYPES],
    ("f4", "f4", 32, False, "constant"),
    ("f4", "f4", 32, True, "reflect"),
    ("u2", "f4", 8, True, "normalize"),
    ("u2", "f4", 7, True, "constant"),
    ("f8", "f8", 16, True, "normalize"),
    ("f2", "f8", 4, False, "wrap"),
]


def interp_kernels():
    yield interp.kernel("rows", REAL="float", RUN=128, REACH=64, SERIES=2, THREADS=128)
    for phase in range(4):
        yield interp.kernel("slopes", REAL="float", PHASE=phase, RUN=8, REACH=4)
    for method in range(len(METHODS)):
        real, index = ("float", "int") if method % 2 else ("double", "long long")
        shared = {"REAL": real, "INDEX": index, "METHOD": method, "THREADS": 256}
        forms = {"STAGED": method % 2, "PAIRED": int(method % 4 > 0)}
        yield interp.kernel("points", BATCH=4, MIN_BLOCKS=2, **forms, **shared)
        yield interp.kernel("series", WIDTH=1, REPEATS=1, GAPS=method % 2, **shared)
    yield interp.kernel("buckets", **shared)


def compare_kernels():
    types = list(map(np.dtype, C_TYPES))
    for number, first in enumerate(types):
        yield compare.kernel(first, types[-number], False, 1 + number % 2, 3 - 3 * (number % 2))
    yield compare.kernel(np.dtype("f4"), np.dtype("f4"), True, 4, 0)


def calc_kernels():
    for dtype, width in (np.dtype("f2"), 4), (np.dtype("c8"), 2), (np.dtype("i8"), 1):
        usable = (name for name, one in FUNCTIONS.items() if dtype.kind != "c" or one.takes_complex)
        calls = (
            f"{name}({', '.join('x' * FUNCTIONS[name].arguments)})"
            for name in usable
            if "logical" not in name
        )
        step = Calc(expr=" + ".join(calls) + " + ~(x == 3)", arrays=(), nan=None, precision=None)
        source = HeldArray(np.zeros(9, dtype), None)
        formula = step.bind(source.description).prepare(Passes(None, (source,))).step
        yield formula.compiled.kernel(((dtype, True, width > 1),), width, width, 1, width == 2)
    for source, target in ("i4", "u2"), ("i8", "u8"):  # as labels and top-hats are converted
        term = Term("cast", np.dtype(target), (Term("array", np.dtype(source), (), 0),))
        yield Compiled(term).kernel(((np.dtype(source), True, False),), 1, 1, 1, False)


def reduce_kernels():
    for number, source in enumerate(map(np.dtype, C_TYPES)):
        name, ignores = list(MOMENTS)[number % len(MOMENTS)], source.kind == "f"
        shape, target = (1, 2**24, 1 + 3 * (number % 2)), Statistic(name).dtype(source, None)
        plan = reduce.moments_plan(shape, source, 2, MOMENTS[name], ignores, name, target)
        yield from (plan.first.kernel, plan.second.kernel)
        yield reduce.kernel("quantile", source, ignores, OUTPUT="float", THREADS=256)
        yield reduce.kernel("narrow", source, ignores, OUTPUT="double", BINS=2048, THREADS=256)
        yield reduce.kernel(
            "counting", source, ignores, DIGITS=number % 2, BINS=2048, WIDTH=2, THREADS=512
        )


def sparse_kernels():
    for names in ("i4", "i4", "f4", "f4"), ("i8", "i8", "f8", "c16"), ("i8", "i4", "c8", "c8"):
        types = list(map(np.dtype, names))
        for paged, striped in (0, 0), (1, 0), (0, 1):
            layout = {"THREADS": 256, "DEPTH": 4, "MIN_BLOCKS": 4}
            yield sparse.kernel("vector", *types, **layout, PAGED=paged, STRIPED=striped)
        yield from (sparse.kernel("stripes", *types, PHASE=phase, THREADS=256) for phase in (0, 1))
        yield sparse.kernel("spread", *types, **sparse.SPREAD_LAYOUT)
        yield sparse.kernel("pages", *types)
        yield sparse.kernel("vector", *types, **layout, PAGED=1, STRIPED=0, DOT=1)
        yield sparse.kernel("rows", *types[:3], types[2])
        yield from (solve.kernel(name, types[-1]) for name in ("combine", "gradients"))
        width = 16 // types[-1].itemsize
        yield sparse.kernel("panel", *types, LANES=4, WIDTH=width, **sparse.PANEL_LAYOUT)
        yield sparse.kernel("joins", *types, LANES=4)


def geometry_kernels():
    short, real = np.dtype("u2"), np.dtype("f4")
    yield from (copying.kernel(size, 3, 32, 32, size < 9) for size in (2, 16))
    for order in 0, 1, 3:
        yield warping.kernel("slices", short, real, order, INDEX="int", LOADS=10, SIDE=32)
        layout = {"DIMS": 2, "RANK": 3, "LOOP": 0, "EACH": 4, "LOOP_MOVES": int(order == 1)}
        yield warping.kernel("gather", short, real, order, **layout)
    yield from (align.RELIEF, align.SQUASH, align.CORRELATE, align.SUMMITS)
    yield from (align.bins_kernel(short), align.overlap_kernel(3))
    for work in "FORWARD", "BACKWARD", "PRODUCT":
        yield deconvolve.strided_kernel((4, 4, 3), work, 16, TURING_SHARED_MEMORY)[0]
    for work in "LOAD", "WEIGHTS", "RATIO", "UPDATE":
        is_traced = work == "RATIO"
        yield deconvolve.rows_kernel((4, 4, 3), work, short, is_traced, TURING_SHARED_MEMORY)[0]


def fft_launches(shape, dtype, **options):
    bound = fft_with(**options).bind(Description.bare(shape, np.dtype(dtype)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fft, "describe_gpu", lambda _: TURING)
        program = fft.plan(bound.transform, shape, np.dtype(dtype), bound.has_pairs, 0)
    return [move.action for move in program.moves if isinstance(move.action, Launch)]


def window_launches(code, sizes):
    layout = Layout(sizes, (99,) * 3, (99,) * 3, (0,) * 3, "reflect")
    yield ranks_gpu.plan(layout, np.dtype(code), TURING)[0]
    yield ball_gpu.plan(layout, np.dtype(code), False, TURING)


LAUNCHES = [
    *window_launches("u2", (1, 51, 51)),
    *window_launches("f8", (21, 21, 21)),
    *(launch for variant in FILTERS for launch in filter_launches(*variant)),
    *fft_launches((4096, 143), "u2", real=True, spectrum="db", shift=True, window="hann"),
    *fft_launches((30, 513), "c16", real=True, inverse=True, n=1024, shift=True),
    *fft_launches((900, 2), "f2", frame=60, detrend=True, interleaved=True, storage="bfloat16"),
    *fft_launches((4096,), "c16", radix=16, spectrum="phase"),
    *fft_launches((3, 24001), "c8", real=True, inverse=True, n=48000, radix=16, axes=1),
    *fft_launches((97, 2), "f4", interleaved=True, storage="float16"),
]
KERNELS = [
    *(launch.kernel for launch in LAUNCHES),
    *interp_kernels(),
    runs.kernel("add", np.dtype("f8")),
    runs.kernel("minimum", np.dtype("u8")),
    *compare_kernels(),
    *(
        welch.kernel(np.dtype(code), size, size > 999, size < 2000)
        for code, size in (("f4", 512), ("i2", 1024), ("f2", 4096))
    ),
    convolve.direct_kernel(np.dtype("f8"), 3, 64),
    *(convolve.segments_kernel(np.dtype(code), code == "u2") for code in ("f4", "u2")),
    *(
        recursion.sweep_kernel(np.dtype(source), np.dtype(real), *options)
        for source, real, *options in (
            ("f2", "f4", 4, recursion.FORWARD, False, 3),
            ("i4", "f8", 2, recursion.BACKWARD, False, 0),
            ("f8", "f8", 0, recursion.CAUSAL, True, 1),
        )
    ),
    recursion.sums_kernel(np.dtype("?"), np.dtype("f4"), True),
    recursion.carries_kernel(8),
    running.neighbours_kernel(np.dtype("f2"), np.dtype("f4"), running.TURNS, True, True),
    *(
        rolling.kernel(
            rolling.Job(name, ignores, np.dtype(real)), source and np.dtype(source), *more
        )
        for name, ignores, real, source, *more in (
            ("mean", False, "f4", "u2", False, False, 16, 1),
            ("std", True, "f8", "f8", True, True, 16, 0),
            ("count", True, "i8", None, False, False, 4, 0),
            ("min", False, "?", "?", False, False, 2, 3),
        )
    ),
    *(
        rolling.short_kernel(rolling.Job(name, ignores, np.dtype(real)), np.dtype(source), *more)
        for name, ignores, real, source, *more in (
            ("mean", False, "f4", "f2", 64, 63, 16),
            ("std", True, "f8", "f8", 4, 15, 0),
            ("min", False, "?", "?", 1, 15, 3),
            ("max", False, "i8", "i8", 32, 31, 16),
        )
    ),
    sinc.kernel(np.dtype("f4")),
    *(
        morph.kernel("spans", np.dtype(code), IS_MAXIMUM=1, WIDTH=2, STAGED=int(code == "u2"))
        for code in ("u2", "f8")
    ),
    morph.kernel("rows", np.dtype("u2"), IS_MAXIMUM=0, ROUNDS=18, WARPS=4, PAIRED=1),
    expanding.kernel(np.dtype("u2"), 2, True, False, False),
    expanding.kernel(np.dtype("f4"), 8, False, True, True),
    *(skeleton.kernel(np.dtype("u1"), marks) for marks in (True, False)),
    distance.rows_kernel(np.dtype("u1")),
    *distance.columns_kernels(None, True),
    *distance.columns_kernels(np.dtype("u8"), False),
    *(morph.network_kernel(np.dtype(code), (1, 3, 3), code == "u1")[0] for code in ("u1", "f4")),
    *{
        components.kernel(phase, np.dtype(code), 2, sifts): 0
        for phase in components.PHASES
        for code, sifts in (("?", 0), ("?", 1), ("i8", 1))
    },
    *(watershed.start_kernel(stage, np.dtype("u1"), None, True) for stage in terrain.Stage),
    *(
        watershed.start_kernel(stage, np.dtype("u8"), np.dtype("i4"), False)
        for stage in [*terrain.Stage][1:]
    ),
    *map(watershed.spread_kernel, (False, True)),
    watershed.follow_kernel(),
    *(tallies.kernel(*map(np.dtype, pair)) for pair in (("u2", "i4"), ("i4", "u8"), ("?", "?"))),
    *(launch.kernel for launch in tensor_launches(AMPERE, "f4", 17, True, "constant")),
    *(launch.kernel for launch in weighted_launches("f2", "constant")),
    *calc_kernels(),
    *geometry_kernels(),
    *reduce_kernels(),
    *sparse_kernels(),
    *(cast.rounding_kernel(*map(np.dtype, pair)) for pair in (("f4", "u2"), ("f8", "i8"))),
    *(spots.noise_kernel(*map(np.dtype, pair), 2048) for pair in (("f4", "f2"), ("f8", "?"))),
    *(
        spots.spot_kernel(name, *map(np.dtype, pair))
        for name in ("peaks", "surroundings")
        for pair in (("f4", "f2"), ("f4", "?"), ("f8", "i8"))
    ),
]


# These have other code for later cards.
LATER = [
    *{
        kernel.name: kernel for kernel in KERNELS if kernel.name in ("volume", "lines", "network")
    }.values(),
    *(launch.kernel for launch in tensor_launches(AMPERE, "f4", 12, False, "reflect")),
]


@pytest.mark.parametrize(
    ("kernel", "card"),
    [*((kernel, 75) for kernel in KERNELS), *((kernel, 80) for kernel in LATER)],
    ids=lambda value: getattr(value, "name", value),
)
def test_it_compiles(kernel, card):
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    from_cupy = ("--device-as-default-execution-space",)
    # The code is never run. The assembler still refuses what the card lacks, and much sooner.
    unoptimised = ("--Ofast-compile=max", "--minimal") if nvrtc.nvrtcVersion()[1] >= 13 else ()
    given = (*COMPILE_OPTIONS, *from_cupy, *unoptimised, f"-arch=sm_{card}")
    options = [option.encode() for option in given]
    _, program = nvrtc.nvrtcCreateProgram(kernel.source().encode(), b"k.cu", 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1])
    nvrtc.nvrtcGetProgramLog(program, log)
    nvrtc.nvrtcDestroyProgram(program)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()


def test_tiles_fit_its_shared_memory():
    assert max(launch.shared_bytes for launch in LAUNCHES) <= TURING_SHARED_MEMORY


@pytest.mark.parametrize("laplacian", [False, True])
def test_tensor_tiles_fit_the_smallest_card_that_takes_them(laplacian):
    for radius in range(9, 129):
        for launch in tensor_launches(AMPERE, "f4", radius, laplacian, "reflect"):
            assert launch.shared_bytes + 14 * 1024 <= AMPERE.shared_memory


def test_no_template_escapes():
    assert {kernel.template for kernel in KERNELS} == set((ROOT / "toolkit").rglob("*.cu"))
