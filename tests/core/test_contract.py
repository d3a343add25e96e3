"""Reductions, passes and further inputs, with small steps that are there for these tests."""

import os
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine_runs import run
from small_steps import Bind, Free
from support import noise
from voxwave.core.blocks import array_module, to_host
from voxwave.core.chain import Chain
from voxwave.core.inputs import HeldArray
from voxwave.core.regions import index_of, selection_of
from voxwave.core.step import BoundStep, Reduction
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.cast import cast_steps

pytestmark = pytest.mark.usefixtures("here")


class ColumnSums(Free, Reduction):
    kept = (1,)

    def __init__(self, source):
        self.source, self.output = source, source.bare(source.shape[1:], source.dtype)

    @property
    def domain(self):
        return self.source.shape

    def apply(self, blocks, region, tally, out):
        time.sleep(0.002 * (region[0].start % 3 == 0))  # so that they finish out of order
        return to_host(blocks[0].sum(axis=0))

    def merge(self, first, second):
        return first + second

    def finish(self, total, part, findings):
        return total


@dataclass
class Centred(Free, BoundStep):
    source: object
    sums: object = None

    def __post_init__(self):
        self.output = self.source

    def prepare(self, passes):
        return replace(self, sums=passes.reduce(ColumnSums(self.source)))

    def apply(self, blocks, region, tally, out):
        sums = array_module(blocks[0]).asarray(self.sums[index_of(region[1:])])
        return blocks[0] - sums / self.source.shape[0]


class Cumulative(Free, BoundStep):
    """Along both axes, of which no block holds both."""

    def __init__(self, source, axis=None):
        super().__init__(source)
        self.axis = axis

    def prepare(self, passes):
        return Chain(
            Cumulative(self.source, 1),
            passes.kept(Chain(Cumulative(self.source, 0), *passes.inputs)),
        )

    def can_cut(self, axis):
        return axis != self.axis

    def apply(self, blocks, region, tally, out):
        return blocks[0].cumsum(self.axis)


class Lookup(Free, BoundStep):
    def needs(self, region, which=0):
        return None if which else selection_of(region)

    def apply(self, blocks, region, tally, out):
        return blocks[1][blocks[0]]


@given(st.integers(1, 9), st.integers(1, 7))
def test_partial_results_merge_in_the_order_of_the_plan(rows, columns):
    x = noise((20, 7)) * 10.0 ** np.arange(-10, 10, dtype="f4")[:, None]
    expected = np.zeros(7, "f4")
    for start in range(0, 20, rows):
        sums = [
            x[start : start + rows, at : at + columns].copy().sum(0) for at in range(0, 7, columns)
        ]
        expected += np.concatenate(sums)
    np.testing.assert_array_equal(run(x, [Bind(ColumnSums)], block=(rows, columns))[0], expected)


def test_a_step_can_follow_a_reduction_and_nothing_of_its_scratch_stays(device):
    x = np.full((300, 4000), 0.5)
    out, record = run(x, [Bind(ColumnSums), *cast_steps("int8")], device, memory=2**20)
    assert out.tolist() == [127] * 4000 and record.warnings[0].startswith("4000 values")
    assert sorted(os.listdir()) == ["in.npy", "out.npy"]


def test_a_pass_reduces_the_result_of_the_steps_before_and_warns_once(device):
    x = noise((30, 20), "f8") * 1e39
    out, record = run(x, [*cast_steps("float32"), *cast_steps("f8"), Bind(Centred)], device, (7, 6))
    clipped = np.minimum(x, np.finfo("f4").max).astype("f4").astype("f8")
    np.testing.assert_allclose(out, clipped - clipped.mean(axis=0), rtol=0, atol=1e25)
    assert [int(one.split()[0]) for one in record.warnings] == [(x > np.finfo("f4").max).sum()]


def test_a_spilled_result_is_read_along_another_axis(device):
    x = noise((600, 700), "u1").astype("i8")
    out, record = run(x, [Bind(Cumulative)], device, memory=2**20)
    assert record.plan.blocks > 3
    np.testing.assert_array_equal(out, x.cumsum(0).cumsum(1))


def test_the_library_runs_the_same_passes():
    x = noise((5, 6), "f8")
    for kind, expected in (Centred, x - x.mean(0)), (Cumulative, x.cumsum(0).cumsum(1)):
        result = call(Bind, x, {"make": kind})
        np.testing.assert_allclose(result, expected)


def test_an_input_that_is_needed_whole_is_loaded_once(device):
    class Counted(HeldArray):
        reads = 0

        def read(self, box, out):
            self.reads += 1
            super().read(box, out)

    x, table = noise((40, 50), "u1"), Counted(noise(256, "u1", seed=1))
    out, record = run(x, [Bind(Lookup, (table,))], device, (8, 50))
    assert (record.plan.blocks, table.reads) == (5, 1)
    np.testing.assert_array_equal(out, table.block[x])
