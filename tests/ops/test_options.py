"""Steps parse their own options, and a repeated call does not parse them again."""

import pickle
from dataclasses import dataclass, fields, replace
from typing import Annotated

import numpy as np
import pytest

import voxwave
from voxwave.core.chain import Copy
from voxwave.ops.calc.step import Calc
from voxwave.ops.compare.step import Compare
from voxwave.ops.fft.step import Fft
from voxwave.ops.filter.step import Filter
from voxwave.ops.interp.step import Interp
from voxwave.ops.label.step import Label
from voxwave.ops.log.step import Log
from voxwave.ops.median.step import Median
from voxwave.ops.morph.step import Morph
from voxwave.ops.reduce.step import Reduce
from voxwave.ops.shared.calling import call
from voxwave.ops.shared.options import StepWithOptions
from voxwave.ops.smooth.step import Separable, Smooth
from voxwave.ops.spmv.step import Spmv
from voxwave.ops.spots.step import FindSpots


@pytest.mark.parametrize(
    ("kind", "function", "options"),
    [
        (Smooth, "smooth", {"sigma": "z=1um,x=2um", "derivative": "z=1", "precision": np.float64}),
        (Smooth, "smooth", {"taps": "1,2,1", "axes": "yx"}),
        (Separable, "separable", {"taps_per_axis": [None, [1, 2, 1]]}),
        (Log, "log", {"sigma": [1, 2]}),
        (Median, "median", {"size": "3,5"}),
        (Morph, "morph", {"op": "open", "size": "2um"}),
        (Label, "label", {"min_size": "7"}),
        (Calc, "calc", {"expr": "x + 1", "arrays": ()}),
        (Compare, "compare", {"conditions": [("eq", "a")]}),
        (Filter, "filter", {"bandpass": "1Hz,40Hz", "transition": 0.1}),
        (Fft, "fft", {"frame": 64, "hop": "2ms", "rate": 8000, "n": "128", "radix": "4,4,8"}),
        (Fft, "fft", {"frequency_unit": "Hz", "storage": np.float16, "interleaved": 1}),
        (Interp, "interp", {"step": "8kHz", "extrapolation": "2", "max_gap": "1s", "axis": "T"}),
        (Interp, "interp", {"num": "y=3,x=4"}),
        (Interp, "interp", {"step": "finest"}),
        (Reduce, "reduce", {"op": "mean,p99.5", "bin": "1d"}),
        (Spmv, "spmv", {"alpha": "2j", "axes": "yx", "shape": "4x4", "iterations": 2}),
        (FindSpots, "spots", {"sigma": 1, "max_sigma": 4, "threshold": "1,2"}),
    ],
)
def test_a_step_stays_the_same_when_it_is_copied(kind, function, options):
    defaults = getattr(voxwave, function).__kwdefaults__
    step = kind(**{one.name: defaults.get(one.name) for one in fields(kind)} | options)
    assert {replace(step), pickle.loads(pickle.dumps(step))} == {step}


def test_a_repeated_call_does_not_parse_again_but_sees_a_changed_list():
    parsed = []

    def sizes(name, given):
        parsed.append((name, *given))
        return tuple(given)

    @dataclass(frozen=True, kw_only=True)
    class Toy(StepWithOptions):
        some_sizes: Annotated[tuple[int, ...], sizes] | None

        def bind(self, source, *others):
            return Copy(source)

    def toy(x, some_sizes=None):
        return call(Toy, x, locals())

    x = np.arange(3.0)
    listed = [1, 2]
    for given in None, (1, 2), (1, 2), listed:
        np.testing.assert_array_equal(toy(x, given), x)
    listed.append(3)
    toy(x, listed)
    assert parsed == [("some-sizes", 1, 2), ("some-sizes", 1, 2, 3)]
