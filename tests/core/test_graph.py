"""A job is a graph: shared nodes, kept results, loops and scans."""

import os
import weakref
from unittest.mock import Mock

import click
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu

from engine_runs import run, small_blocks
from small_steps import Bind, CumulativeSum, Free, RunningMaximum
from support import SCIPY_MODES, noise, ok
from voxwave.core import evaluation
from voxwave.core.description import Description
from voxwave.core.regions import size_of
from voxwave.core.step import BoundStep
from voxwave.engine.plan.kept import Room
from voxwave.engine.run import lanes
from voxwave.engine.run.passes import FilePasses
from voxwave.ops.shared.calling import call
from voxwave_cli.commands.calc import calc
from voxwave_cli.commands.median import median
from voxwave_cli.commands.morph import morph

pytestmark = pytest.mark.usefixtures("here")


def steps_of(command, *arguments):
    with click.Context(command):
        return command.steps_from_line(list(arguments), {})


def watched(see, cost=1.0):
    """Return a step that passes its input on, and tells ``see`` of each region that it computes."""

    class Watched(Free, BoundStep):
        def cost(self):
            return cost

        def apply(self, blocks, region, tally, out):
            # A first call on a GPU rehearses the job on zeros, to compile its kernels.
            if blocks[0].any():
                see(region)
            return blocks[0]

    return Bind(Watched)


@pytest.fixture
def kept(monkeypatch):
    """Weak references to the results that have been kept, in order."""
    references, keep = [], FilePasses.keep

    def noting(passes, chain):
        result = keep(passes, chain)
        references.append(weakref.ref(result))
        return result

    monkeypatch.setattr(FilePasses, "keep", noting)
    return references


def alive(references):
    return sum(one() is not None for one in references)


def scratch_folders():
    return [entry.name for entry in os.scandir() if entry.is_dir()]


@pytest.mark.parametrize("hats", [1, 2, 3, 4])
@pytest.mark.parametrize("block", [None, (16, 25)])
def test_a_node_with_several_readers_is_computed_once_a_block(device, hats, block):
    x, regions = noise((48, 50), "u2"), []
    hat = steps_of(morph, "--op", "tophat", "--size", "3")
    out, record = run(x, [watched(regions.append), *hat * hats], device, block)
    for _ in range(hats):
        x = ndimage.white_tophat(x, 3)
    np.testing.assert_array_equal(out, x, strict=True)
    assert len(regions) == record.plan.blocks == (6 if block else 1)


@pytest.mark.parametrize("hats", [1, 2, 3, 4])
def test_where_a_halo_wraps_each_sample_is_still_computed_once_a_block(device, hats):
    x, regions = noise((96, 20), "u2"), []
    hat = steps_of(morph, "--op", "tophat", "--size", "3", "--mode", "wrap")
    out, record = run(x, [watched(regions.append), *hat * hats], device, (24, 20))
    for _ in range(hats):
        x = ndimage.white_tophat(x, 3, mode="wrap")
    np.testing.assert_array_equal(out, x)
    assert sum(map(size_of, regions)) == record.plan.blocks * (24 + 4 * hats) * 20


@given(
    st.lists(st.tuples(st.sampled_from(SCIPY_MODES), st.sampled_from([3, 5, 9])), max_size=3),
    st.tuples(st.integers(3, 13), st.integers(4, 11)),
)
def test_shared_nodes_give_the_same_in_any_blocks_and_modes(device, hats, block):
    x = expected = noise((13, 11), "u1")
    steps = []
    for mode, size in hats:
        steps += steps_of(morph, "--op", "tophat", "--size", str(size), "--mode", mode)
        expected = ndimage.white_tophat(expected, size, mode=mode)
    steps += steps_of(calc, "--expr", "input - 2 * x")
    np.testing.assert_array_equal(run(x, steps, device, block)[0], x - 2.0 * expected)


def test_the_input_is_read_once_a_block_for_all_its_readers(device, monkeypatch):
    x = noise((40, 30), "u2")
    reads = []

    def noting(chain, region, load, *others):
        counted = Mock(side_effect=load)
        result = evaluation.compute(chain, region, counted, *others)
        reads.append(counted.call_count)
        return result

    monkeypatch.setattr(lanes, "compute", noting)
    steps = [*steps_of(median, "--size", "5"), *steps_of(calc, "--expr", "input - x")]
    out, _ = run(x, steps, device, (10, 30))
    np.testing.assert_array_equal(out, x.astype("f4") - ndimage.median_filter(x, 5))
    assert len(reads) >= 4 and set(reads) == {1}


def test_missing_samples_are_counted_once_for_all_readers(device):
    x = noise((40, 30))
    x[0, 0] = x[19, 14] = x[20, 15] = np.nan
    np.save("x.npy", x)
    line = f"morph x.npy -o out.npy --op tophat --size 5 --mode wrap --device {device.name}"
    with small_blocks():
        assert "3 of the input's samples" in ok(line)


@pytest.mark.parametrize("memory", [None, 2**20])
def test_the_steps_before_a_statistic_run_once(device, kept, memory):
    x, regions = noise((2200, 2000), "u1") | 1, []
    steps = [watched(regions.append, cost=1e4), *steps_of(calc, "--expr", "x > otsu(x)")]
    out, _ = run(x, steps, device, memory=memory)
    np.testing.assert_array_equal(out, x > threshold_otsu(x))
    assert sum(map(size_of, regions)) == x.size
    assert kept and not alive(kept) and sorted(os.listdir()) == ["in.npy", "out.npy"]


@pytest.mark.parametrize("memory", [None, 2**21])
def test_a_kept_result_is_freed_after_its_last_reader(device, kept, memory):
    x, held = noise((1100, 1000)), []

    def see(region):
        held.append((alive(kept), len(scratch_folders())))

    lower = [watched(see, cost=1e4), *steps_of(calc, "--expr", "x - min(x) + 1")]
    out, _ = run(x, lower * 5, device, memory=memory)
    np.testing.assert_allclose(out, x - x.min() + 1, atol=1e-6)
    assert len(kept) >= 5
    # Each pass reads one, and writes the next.
    assert max(results for results, _ in held) <= 2
    assert max(folders for _, folders in held) == (2 if memory else 0)


def test_the_memory_of_kept_results_comes_back():
    room = Room(1000, lambda of: np.empty(of.shape, of.dtype))
    description = Description.bare((600,), np.dtype("u1"))
    first = room.take(description)
    assert first is not None and room.take(description) is None
    del first
    assert room.take(description) is not None


@pytest.mark.parametrize("memory", [None, 2**21])
def test_a_loop_holds_only_its_last_state(device, kept, memory):
    x, held = noise((6, 200_000), "u2").astype("i4"), []

    class Watching(RunningMaximum):
        def stop(self, number, state):
            held.append((alive(kept), len(scratch_folders())))
            return super().stop(number, state)

    out, _ = run(x, [Bind(Watching)], device, memory=memory)
    np.testing.assert_array_equal(out, np.maximum.accumulate(x))
    assert len(held) == 7 and max(results for results, _ in held) <= 2
    assert max(folders for _, folders in held) == (2 if memory else 0)
    assert not alive(kept) and not scratch_folders()


def test_a_loop_follows_and_precedes_other_steps(device):
    x = noise((9, 40), "u1")
    steps = [
        *steps_of(median, "--size", "3"),
        Bind(RunningMaximum),
        *steps_of(calc, "--expr", "x - input"),
    ]
    with small_blocks(4):
        out, _ = run(x, steps, device)
    expected = np.maximum.accumulate(ndimage.median_filter(x, 3)).astype("f4") - x
    np.testing.assert_array_equal(out, expected)


@given(st.integers(1, 12), st.integers(1, 7))
def test_a_scan_gives_the_same_for_any_cells(device, rows, columns):
    x = noise((12, 7), "i2")
    out, _ = run(x, [Bind(CumulativeSum)], device, (rows, columns))
    np.testing.assert_array_equal(out, x.cumsum(0), strict=True)


def test_a_scan_goes_through_scratch_and_its_input_is_computed_once(device):
    x, regions = noise((900, 800), "u2") | 1, []
    out, _ = run(x, [watched(regions.append, 1e4), Bind(CumulativeSum)], device, memory=2**20)
    np.testing.assert_array_equal(out, x.cumsum(0))
    assert len(regions) > 1 and sum(map(size_of, regions)) == x.size
    assert not scratch_folders()


def test_the_library_runs_loops_and_scans(device):
    x = noise((9, 6), "u1")
    for kind, expected in (RunningMaximum, np.maximum.accumulate(x)), (CumulativeSum, x.cumsum(0)):
        for _ in range(2):  # the second call finds the first one's binding
            result = call(Bind, device.put(x), {"make": kind})
            np.testing.assert_array_equal(device.get(result), expected)
