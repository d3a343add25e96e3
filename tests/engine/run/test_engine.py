"""Blocks, chains and memory, with the engine run in this process."""

import time
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import voxwave
from engine_runs import bound, run, run_batch
from support import ALL_MODES, GPU, assert_close, noise
from voxwave.core.units import parse_bytes
from voxwave.cuda.request import DeviceRequest
from voxwave.cuda.runtime import Gpu
from voxwave.engine.batch.job import Batch
from voxwave.engine.batch.pairs import make_pairs
from voxwave.engine.plan import device as device_choice
from voxwave.engine.plan.blocks import Planner
from voxwave.engine.plan.demand import cuttable_axes
from voxwave.engine.plan.memory import DEFAULT_MEMORY
from voxwave.engine.run import gpu_lanes
from voxwave.engine.run.executor import LocalExecutor
from voxwave.engine.run.lanes import GpuLane
from voxwave.engine.run.route import run_files
from voxwave.engine.run.timings import Stopwatch
from voxwave.io.read_options import ReadOptions
from voxwave.io.write_options import WriteOptions
from voxwave.ops.log.step import Log
from voxwave.ops.shared.cast import cast_steps
from voxwave.ops.smooth.step import Smooth
from voxwave.system.session import Session

pytestmark = pytest.mark.usefixtures("here")
SHARED = {"axes": None, "cval": 0.5, "precision": None, "truncate": 4, "kernel": "corrected"}


def smooth(sigma, mode="reflect", nan=None):
    return Smooth(sigma=sigma, mode=mode, nan=nan, taps=None, derivative=None, **SHARED)


def log(sigma, mode="reflect"):
    return Log(sigma=sigma, mode=mode, scale_normalize=False, **SHARED)


def test_wrap_goes_around_the_array_and_not_the_block(device):
    out, result = run(np.arange(1.0, 10), [smooth(1, "wrap")], device, block=(5,))
    assert result.plan.blocks == 2
    assert out[[0, -1]] == pytest.approx([3.70475, 6.29525], abs=1e-5)


@given(
    st.lists(
        st.tuples(st.integers(1, 40), st.integers(1, 4), st.floats(0.2, 3)), min_size=1, max_size=3
    ),
    st.lists(
        st.tuples(st.sampled_from([smooth, log]), st.sampled_from(ALL_MODES)),
        min_size=1,
        max_size=2,
    ),
    st.sampled_from(["uint8", "float32", "float64"]),
)
def test_any_blocks_give_the_bits_of_one_block(axes, chain, dtype):
    shape, cuts, sigma = zip(*axes, strict=True)
    x, steps = noise(shape, dtype), [make(sigma, mode) for make, mode in chain]
    block = tuple(-(-length // parts) for length, parts in zip(shape, cuts, strict=True))
    np.testing.assert_array_equal(run(x, steps, block=block)[0], run(x, steps, block=shape)[0])


@pytest.mark.parametrize("mode", ALL_MODES)
def test_a_chain_in_blocks_gives_the_bits_of_the_library(device, mode):
    x, options = noise((31, 50, 64), "uint16"), {"mode": mode, "cval": 0.5}
    out, _ = run(x, [smooth(1, mode), log(0.7, mode)], device, block=(9, 23, 41))
    expected = voxwave.log(voxwave.smooth(device.put(x), 1, **options), 0.7, **options)
    np.testing.assert_array_equal(out, device.get(expected))


def test_large_planes_give_the_same_bits_however_they_are_cut():
    x = noise((20, 420, 512))
    for steps in [smooth(2)], [log(2)]:
        np.testing.assert_array_equal(
            run(x, steps, block=(7, 300, 333))[0], run(x, steps, block=x.shape)[0]
        )


@pytest.mark.parametrize("mode", ["reflect", "wrap"])
def test_halos_are_not_counted_twice_and_each_warning_comes_once(device, mode):
    x = np.full((30, 40), 300, np.float32)
    x[0, 0] = x[10, 19] = x[29, 20] = np.nan
    out, result = run(
        x, [smooth(0.2, mode), smooth(0.5, mode), *cast_steps("uint8")], device, (10, 20)
    )
    spread = int((out == 0).sum())
    assert [int(warning.split()[0]) for warning in result.warnings] == [3, x.size - spread, spread]


def test_missing_values_are_filled_across_seams(device):
    x = noise((30, 40))
    x[8:12, 18:22] = np.nan
    out, result = run(x, [smooth(1, nan="fill")], device, (10, 20))
    assert_close(out, voxwave.smooth(x, 1, nan="fill"))
    assert not result.warnings


def test_a_nodata_marker_within_a_chain_is_still_missing(device):
    x = np.full((20, 40), 100, np.int16)
    x[5, 5] = -9999
    tifffile.imwrite("in.tif", x, extratags=[(42113, "s", 0, "-9999")])
    steps = [smooth(1), *cast_steps("same"), smooth(1)]
    run_batch("in.tif", "out.npy", steps, device)
    assert_close(np.load("out.npy"), np.where(x < 0, np.nan, x), 100)


def test_an_axis_that_some_step_needs_whole_is_not_cut():
    chain = bound([smooth(1), smooth(1)], (50, 60, 70), "f4")
    vars(chain.steps[0])["can_cut"] = lambda axis: axis != 1
    assert cuttable_axes(chain) == [0, 2]


@pytest.mark.parametrize("shape", [(), (0, 5), (1,)])
def test_degenerate_arrays_pass_through(device, shape):
    assert_close(run(np.ones(shape, "u1"), [smooth(1)], device)[0], np.ones(shape))


@pytest.mark.parametrize("shape", [(300_000,), (600, 700), (40, 100, 120)])
def test_a_small_memory_means_more_blocks_and_the_same_result(device, shape):
    x = noise(shape, "uint16")
    out, result = run(x, [smooth(1)], device, memory=2**20)
    assert result.plan.blocks > 3 and result.plan.memory <= 2**20
    np.testing.assert_array_equal(out, run(x, [smooth(1)], device)[0])


def test_too_little_memory_is_refused_with_an_amount_that_works():
    x = noise((40, 40, 40))
    with pytest.raises(voxwave.DeviceError, match="--memory") as caught:
        run(x, [smooth(30)], memory=2**16)
    enough = str(caught.value).split("--memory ")[1].split()[0]
    out, _ = run(x, [smooth(30)], memory=parse_bytes(enough))
    assert_close(out, voxwave.smooth(x, 30))


@pytest.mark.parametrize("gpu", [False, True])
@pytest.mark.parametrize(
    "shape", [(10**4, 10**4, 10**4), (10**6, 10**6), (10**12,), (10**5, 10**5, 3)]
)
def test_the_plan_for_a_terabyte_fits_the_default_memory_with_little_waste(shape, gpu):
    planner = Planner(bound([smooth((2,) * len(shape))], shape, "uint16"), gpu)
    plan = planner.best(DEFAULT_MEMORY // 2, 4)
    assert plan.memory <= DEFAULT_MEMORY // 2
    assert plan.work < 2.5 * planner.uncut.work


def test_strips_cut_by_blocks_are_compressed_to_the_same_bytes(monkeypatch):
    x, files = noise((3, 700, 300), "uint16"), []
    np.save("in.npy", x)
    for block in x.shape, (2, 333, 111):
        monkeypatch.setattr(Planner, "best", lambda planner, *_, block=block: planner.plan(block))
        run_batch("in.npy", "out.tif", [], writing=WriteOptions("zlib"))
        np.testing.assert_array_equal(tifffile.imread("out.tif"), x)
        with open("out.tif", "rb") as file:
            files.append(file.read())
    assert files[0] == files[1]


@pytest.mark.gpu
def test_blocks_shrink_when_the_gpu_runs_short(monkeypatch):
    x, regions = noise((64, 256, 256)), []
    start, go = GpuLane.__init__, GpuLane.run

    def start_short(lane, gpu, pool, staging_bytes):
        start(lane, gpu, pool, staging_bytes)
        pool.set_limit(size=6 * 2**20)

    monkeypatch.setattr(gpu_lanes, "_kept_pools", {})
    monkeypatch.setattr(GpuLane, "__init__", start_short)
    monkeypatch.setattr(
        GpuLane, "run", lambda lane, *args: (go(lane, *args), regions.append(args[1]))
    )
    out, _ = run(x, [smooth(1)], GPU, block=x.shape)
    assert len(regions) > 4
    np.testing.assert_array_equal(out, GPU.run(voxwave.smooth, x, 1))


@pytest.mark.parametrize(
    ("seconds", "card", "chosen", "warns"),
    [
        (1e-3, "usable", False, False),
        (1e3, "usable", True, False),
        (1e3, "broken", False, True),
        (1e3, "none", False, False),
    ],
)
def test_auto_takes_the_gpu_only_where_it_pays_and_works(monkeypatch, seconds, card, chosen, warns):
    def open_card(index):
        if card != "usable":
            raise voxwave.DeviceError("no")
        return Gpu(0, "card", (9, 0), 1, 1, 1, 1)

    monkeypatch.setattr(device_choice, "open_gpu", open_card)
    monkeypatch.setattr(device_choice.driver, "cuda_version", lambda: (13, 0))
    monkeypatch.setattr(device_choice.driver, "gpu_is_there", lambda: card != "none")
    request = DeviceRequest("auto")
    choice = device_choice.open_device(
        request, *device_choice.weigh_devices(request, lambda: seconds)
    )
    assert (choice.gpu is not None, choice.warning is not None) == (chosen, warns)


def test_overlapping_stretches_of_a_stage_count_once():
    stopwatch = Stopwatch()
    for seconds in 100, 300, 200:
        stopwatch.add("read", seconds)
    assert stopwatch.seconds()["read"] == pytest.approx(300, abs=1)


def test_a_long_batch_starts_only_a_few_inputs_ahead_of_their_reports():
    names = [f"{number}.npy" for number in range(60)]
    for name in names:
        np.save(name, np.zeros(3))
    batch = Batch(make_pairs(names, "out/"), [], ReadOptions())
    with Session(), batch.inputs:
        records = run_files(batch, LocalExecutor(None, None, 1))
        first = next(records)
        time.sleep(0.3)  # in which all could be done
        assert len(list(Path("out").iterdir())) < 10
        assert [one.pair.name for one in (first, *records)] == names
