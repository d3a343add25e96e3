"""What holds for every operation. A new one joins by getting lines in ``JOBS`` and ``MEANINGS``."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

import voxwave
from engine_runs import small_blocks
from planted import planted
from support import do, noise, ok
from voxwave import Array, Table
from voxwave.core.coordinates import STAGE
from voxwave.core.metadata import Kind
from voxwave.data.array import description_of
from voxwave.data.table import container
from voxwave_cli.main import cli
from voxwave_cli.step_command import StepCommand

_SPACING = {"z": "2um", "y": "0.5um", "x": "0.5um"}
_SPOTS = planted((9, 40, 52), [(4, 10, 12), (4, 20, 26), (5, 31, 40)], 1.5, 900)
_STACK = (np.stack([_SPOTS, _SPOTS / 2], 1) + noise((9, 2, 40, 52), "u1") // 4).astype("u2")
_GAPS = noise((60, 70))
_GAPS[0, 0] = _GAPS[30, 35] = np.nan
#: The inputs and the operands, by the stems of their files.
DATA = {
    "stack": Array(_STACK, "ZCYX", _SPACING),
    "gaps": Array(_GAPS, "YX", {"y": "1um", "x": "1um"}),
    "signal": Array(noise((6000, 2)) - 0.5, "TC", {"t": "1kHz"}),
    "mask": Array(noise((9, 40, 52)) < 0.3, "ZYX", _SPACING),
    "plane": Array(noise((40, 52), "u1") // 32, "YX", {"y": "0.5um", "x": "0.5um"}),
    "movie": Array(np.stack([np.roll(_STACK[4], n, -1) for n in range(12)]), "TCYX"),
    "points": Array(noise((30, 3)) * np.float32([8, 39, 51])),
    "kernel": Array(noise((5, 7)), "YX"),
    "matrix": Array(noise((52, 52)) * (noise((52, 52), seed=1) < 0.1)),
    "system": Array(noise((52, 52)) * (noise((52, 52), seed=1) < 0.1) + 3 * np.eye(52, dtype="f4")),
    "symmetric": Array(noise((52, 52), "f8") + noise((52, 52), "f8").T),
}
MATRIX = DATA["matrix"].data


class Job(NamedTuple):
    source: str
    #: The command with its own options.
    line: str
    #: The same in the library.
    function: Callable
    #: Whether any blocks give the same bits. If not, they agree to rounding.
    is_exact: bool = True

    @property
    def command(self):
        return self.line.split()[0]


JOBS = [
    Job("stack", "smooth --sigma 1um", lambda x: voxwave.smooth(x, "1um")),
    Job("gaps", "smooth --sigma 2 --mode wrap", lambda x: voxwave.smooth(x, 2, mode="wrap")),
    Job("gaps", "smooth --sigma 2 --nan fill", lambda x: voxwave.smooth(x, 2, nan="fill")),
    Job("stack", "smooth --sigma 1 --dtype uint8", lambda x: voxwave.smooth(x, 1, dtype="uint8")),
    Job("stack", "log --sigma 1um", lambda x: voxwave.log(x, "1um")),
    Job("stack", "median --size 3", lambda x: voxwave.median(x, 3)),
    Job("gaps", "median --size 5", lambda x: voxwave.median(x, 5)),
    Job(
        "stack", "morph --op expand --distance 2", lambda x: voxwave.morph(x, "expand", distance=2)
    ),
    Job("stack", "morph --op tophat --size 5", lambda x: voxwave.morph(x, "tophat", 5)),
    Job(
        "gaps",
        "morph --op close --size 5 --shape ball",
        lambda x: voxwave.morph(x, "close", 5, shape="ball"),
    ),
    Job("stack", "compare --gt 40", lambda x: voxwave.compare(x, "gt", 40)),
    Job("stack", "compare --le plane.tif", lambda x: voxwave.compare(x, "le", DATA["plane"])),
    # Only a file gets the narrower type unasked.
    Job(
        "mask",
        "label --split --fill-holes",
        lambda x: voxwave.label(x, split=True, fill_holes=True, dtype="uint16"),
    ),
    Job("mask", "label --min-size 3", lambda x: voxwave.label(x, min_size=3, dtype="uint16")),
    Job("stack", "spots --sigma 1.5", lambda x: voxwave.spots(x, 1.5)),
    Job("stack", "fft --real", lambda x: voxwave.fft(x, real=True), is_exact=False),
    Job("gaps", "fft --axes x", lambda x: voxwave.fft(x, axes="x"), is_exact=False),
    Job(
        "signal",
        "fft --real --frame 128 --window hann --spectrum psd --average mean",
        lambda x: voxwave.fft(
            x, real=True, frame=128, window="hann", spectrum="psd", average="mean"
        ),
        is_exact=False,
    ),
    Job("stack", "fft --radial", lambda x: voxwave.fft(x, radial=True), is_exact=False),
    Job(
        "signal",
        "filter --lowpass 100Hz",
        lambda x: voxwave.filter(x, lowpass="100Hz"),
        is_exact=False,
    ),
    Job(
        "gaps",
        "filter --kernel kernel.tif",
        lambda x: voxwave.filter(x, kernel=DATA["kernel"]),
        is_exact=False,
    ),
    Job(
        "signal",
        "filter --lowpass 100Hz --design butter:4",
        lambda x: voxwave.filter(x, lowpass="100Hz", design="butter:4"),
        is_exact=False,
    ),
    Job(
        "signal",
        "peaks --prominence 0.9",
        lambda x: voxwave.peaks(x, prominence=0.9),
        is_exact=False,
    ),
    Job(
        "gaps",
        "reduce --op std --window 4",
        lambda x: voxwave.reduce(x, "std", window=4),
        is_exact=False,
    ),
    Job("gaps", "median --size 3 --nan fill", lambda x: voxwave.median(x, 3, nan="fill")),
    Job("stack", "smooth --savgol 5,2", lambda x: voxwave.smooth(x, savgol="5,2"), is_exact=False),
    Job(
        "signal",
        "calc --expr integral(x)",
        lambda x: voxwave.calc(x, "integral(x)"),
        is_exact=False,
    ),
    Job("stack", "interp --step z=0.7um", lambda x: voxwave.interp(None, x, step={"z": "0.7um"})),
    Job(
        "gaps",
        "interp --num 99 --method spline",
        lambda x: voxwave.interp(None, x, num=99, method="spline"),
    ),
    Job(
        "signal",
        "interp --step 300Hz",
        lambda x: voxwave.interp(None, x, step="300Hz"),
        is_exact=False,
    ),
    Job("stack", "calc --expr x>otsu(x)", lambda x: voxwave.calc(x, "x>otsu(x)")),
    Job(
        "stack",
        "calc --expr x/p --with p=plane.tif",
        lambda x: voxwave.calc(x, "x/p", p=DATA["plane"]),
    ),
    Job("signal", "calc --expr x/std(x)", lambda x: voxwave.calc(x, "x/std(x)"), is_exact=False),
    Job("stack", "reduce --op max --axes z", lambda x: voxwave.reduce(x, "max", axes="z")),
    Job("gaps", "reduce --op p30 --axes y", lambda x: voxwave.reduce(x, "p30", axes="y")),
    Job("stack", "reduce --histogram 16", lambda x: voxwave.reduce(x, histogram=16)),
    Job("signal", "reduce --op mean,std", lambda x: voxwave.reduce(x, "mean,std"), is_exact=False),
    Job(
        "gaps",
        "reduce --op mean --bin 4",
        lambda x: voxwave.reduce(x, "mean", bin=4),
        is_exact=False,
    ),
    Job(
        "stack",
        "reduce --op size,mean,centroid --by plane.tif",
        lambda x: voxwave.reduce(x, "size,mean,centroid", by=DATA["plane"]),
    ),
    Job(
        "stack",
        "spmv matrix.tif --axes x",
        lambda x: voxwave.spmv(MATRIX, x, axes="x"),
        is_exact=False,
    ),
    Job(
        "stack",
        "solve system.tif --axes x",
        lambda x: voxwave.solve(DATA["system"].data, x, axes="x"),
        is_exact=False,
    ),
    Job("symmetric", "eigen --count 3", lambda x: voxwave.eigen(x, count=3), is_exact=False),
    Job("stack", "affine --flip x --pad y=3", lambda x: voxwave.affine(x, flip="x", pad="y=3")),
    Job("stack", "affine --rotate 20", lambda x: voxwave.affine(x, rotate=20), is_exact=False),
    Job("movie", "align --mode wrap", lambda x: voxwave.align(x, mode="wrap"), is_exact=False),
    Job(
        "movie",
        "deconvolve --sigma 1 --iterations 3",
        lambda x: voxwave.deconvolve(x, sigma=1, iterations=3),
        is_exact=False,
    ),
    Job(
        "stack",
        "interp --points points.tif",
        lambda x: voxwave.interp(None, x, points=DATA["points"]),
    ),
    Job("stack", "convert --dtype float32", lambda x: voxwave.calc(x, "x", dtype="float32")),
]
each_job = pytest.mark.parametrize("job", JOBS, ids=lambda job: job.line)


class Outcome(NamedTuple):
    values: np.ndarray
    description: object
    warnings: list[str]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("operations")
    for stem, array in DATA.items():
        voxwave.write(folder / f"{stem}.tif", array)
    return folder


@pytest.fixture(autouse=True)
def beside_the_files(here, files):
    for file in files.iterdir():
        (here / file.name).symlink_to(file)


def outcome_in(name, messages):
    if name.endswith(".tif"):
        array = voxwave.read(name)
        return Outcome(array.data, description_of(array), sorted(messages))
    table = voxwave.read(name, coordinate="none")
    text = {column: list(cells) for column, cells in table.text.items()}
    return Outcome(table.data, (table.names, text), sorted(messages))


def by_function(job, device):
    """Return the function's outcome, and the name that suits its kind of result."""
    x = voxwave.read(f"{job.source}.tif")
    x.data = device.put(x.data)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = job.function(x)
    name = "out.csv" if isinstance(result, Table) else "out.tif"
    voxwave.write(name, result)
    return outcome_in(name, [str(one.message) for one in caught]), name


def by_command(words, job, device, name, options=""):
    said = ok(f"{words} {job.source}.tif -o {name} --device {device.name} {options}")
    warned = [line for line in said.splitlines() if ": residual " not in line]
    return outcome_in(name, [line.split(".tif: ", 1)[1] for line in warned])


def assert_same(actual, expected, is_exact):
    assert (actual.description, actual.warnings) == (expected.description, expected.warnings)
    if is_exact:
        np.testing.assert_array_equal(actual.values, expected.values, strict=True)
        return
    bound = 1e-5 * np.nanmax(np.abs(expected.values))
    np.testing.assert_allclose(actual.values, expected.values, rtol=0, atol=bound, strict=True)


def test_every_command_that_makes_steps_is_listed():
    commands = {name for name, one in cli.commands.items() if isinstance(one, StepCommand)}
    assert {job.command for job in JOBS} == commands - {"chain"}


@each_job
def test_function_command_and_chain_agree(device, job):
    function, name = by_function(job, device)
    command = by_command(job.line, job, device, name)
    assert_same(by_command(f"chain {do(job.line)}", job, device, name), command, is_exact=True)
    if device.name == "gpu":  # there a function does not wait to count missing values
        assert set(function.warnings) <= set(command.warnings)
        function = function._replace(warnings=command.warnings)
    assert_same(function, command, job.is_exact)


@each_job
def test_small_blocks_agree_with_one(device, job):
    _, name = by_function(job, device)
    with small_blocks(1):
        whole = by_command(job.line, job, device, name)
    with small_blocks(12) as numbers:
        assert_same(by_command(job.line, job, device, name), whole, job.is_exact)
    assert max(numbers) > 1 or job.command == "eigen"  # which holds its matrix whole
    # With little memory, some steps also take another way, through more passes.
    assert_same(by_command(job.line, job, device, name, "--memory 512K"), whole, job.is_exact)


class Meaning(NamedTuple):
    """What an operation makes of a stack in kelvin, whose x starts at 100 µm in steps of 0.5."""

    function: Callable
    unit: str
    #: What labels become, or None if they are refused.
    labels: Kind | None
    #: The start and the step of x.
    x: tuple[float, float] = (100, 0.5)


_PLAIN = Kind.MEASUREMENT
MEANINGS = {
    "smooth": Meaning(lambda x: voxwave.smooth(x, 1), "K", None),
    "smooth --derivative": Meaning(lambda x: voxwave.smooth(x, 1, derivative="x=1"), "", None),
    "log": Meaning(lambda x: voxwave.log(x, 1), "", None),
    "filter": Meaning(
        lambda x: voxwave.filter(x, highpass=0.3, transition=0.3, axis="x"), "K", None
    ),
    "median": Meaning(lambda x: voxwave.median(x, 3), "K", Kind.LABELS),
    "morph": Meaning(lambda x: voxwave.morph(x, "open", 3), "K", Kind.LABELS),
    "morph ring": Meaning(lambda x: voxwave.morph(x, "ring", distance=2), "K", Kind.LABELS),
    "morph tophat": Meaning(lambda x: voxwave.morph(x, "tophat", 3), "K", _PLAIN),
    "compare": Meaning(lambda x: voxwave.compare(x, "gt", 40), "", Kind.MASK),
    "label": Meaning(voxwave.label, "", Kind.LABELS),
    "calc": Meaning(lambda x: voxwave.calc(x, "x * x"), "", _PLAIN),
    "convert": Meaning(lambda x: voxwave.median(x, 1, dtype="float32"), "K", _PLAIN),
    "interp": Meaning(
        lambda x: voxwave.interp(None, x, [1, 1.25, 1.5], axis="x"), "K", Kind.LABELS, (101, 0.25)
    ),
    "reduce max": Meaning(lambda x: voxwave.reduce(x, "max", axes="z"), "K", Kind.LABELS),
    "reduce std": Meaning(lambda x: voxwave.reduce(x, "std", axes="z"), "K", None),
    "reduce var": Meaning(lambda x: voxwave.reduce(x, "var", axes="z"), "", None),
    "reduce count": Meaning(lambda x: voxwave.reduce(x, "count", axes="z"), "", _PLAIN),
    "reduce --bin": Meaning(lambda x: voxwave.reduce(x, "mean", bin="x=4"), "K", None, (100.75, 2)),
    "solve": Meaning(lambda x: voxwave.solve(DATA["system"].data, x, axes="x"), "", None),
    "affine": Meaning(lambda x: voxwave.affine(x, pad="x=2"), "K", Kind.LABELS, (99, 0.5)),
    "align": Meaning(lambda x: voxwave.align(x, along="c", max_shift=3), "K", Kind.LABELS),
    "deconvolve": Meaning(lambda x: voxwave.deconvolve(x, sigma=1, iterations=1), "K", None),
    "spmv": Meaning(lambda x: voxwave.spmv(MATRIX, x, axes="x"), "", _PLAIN),
}


def on_a_stage(**metadata):
    stack = description_of(DATA["stack"])
    grid = replace(stack.dimensions[3].coordinate, start=100.0, reference=STAGE)
    return container(_STACK, stack.with_coordinate(3, grid).with_metadata(**metadata))


def test_every_command_that_gives_an_image_states_its_meaning():
    commands = {job.command for job in JOBS} - {"spots", "peaks", "eigen", "fft"}
    assert {name.split()[0] for name in MEANINGS} == commands


@pytest.mark.parametrize("name", MEANINGS)
def test_coordinates_units_and_kinds(name):
    meaning = MEANINGS[name]
    result = description_of(meaning.function(on_a_stage(unit="K")))
    grid = result.dimensions[-1].coordinate
    assert ((grid.start, grid.step), grid.unit, grid.reference) == (meaning.x, "um", STAGE)
    assert result.metadata.unit == meaning.unit
    labels = on_a_stage(kind=Kind.LABELS)
    if meaning.labels is None:
        with pytest.raises(voxwave.DTypeError, match="labels"):
            meaning.function(labels)
    else:
        assert description_of(meaning.function(labels)).metadata.kind is meaning.labels
