"""The shared distance map, against SciPy."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import ndimage

from engine_runs import run
from voxwave.core.step import Step
from voxwave.ops.shared.distance.step import Distance


@dataclass(frozen=True)
class Distances(Step):
    axes: tuple[int, ...]

    def bind(self, source, *others):
        return Distance(source, self.axes)


@pytest.mark.parametrize("dtype", ["?", "u1"])
@pytest.mark.parametrize(
    ("shape", "memory"),
    [((9, 21, 70), None), ((3, 2500), None), ((40, 1), None), ((60, 90, 70), 2**22)],
)
def test_distances_are_scipys(device, here, dtype, shape, memory):
    smooth = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=shape), max(shape) / 30)
    x = np.digitize(smooth, np.quantile(smooth, [0.2, 0.6])).astype(dtype)
    expected = sum(ndimage.distance_transform_edt(x == name) for name in np.unique(x)[1:])
    result, _ = run(x, [Distances(tuple(range(x.ndim)))], device, memory=memory)
    np.testing.assert_array_equal(result, expected.astype("f4"), strict=True)
