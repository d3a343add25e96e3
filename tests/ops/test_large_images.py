"""On the CPU a large image is filtered in panels, whose rims are made again."""

import warnings

import cv2
import numpy as np
import pytest
from scipy import ndimage

import voxwave
from engine_runs import run
from support import CPU, noise
from voxwave.ops.shared.separable import cpu
from voxwave.ops.smooth.step import Smooth


@pytest.fixture
def panels(monkeypatch):
    """Tiles so small that a modest image has panels; the shapes of those that were chosen."""
    monkeypatch.setattr(cpu, "tile_samples", lambda: 9000)
    monkeypatch.setattr(cpu, "RING_SAMPLES", 2000)
    monkeypatch.setattr(cpu, "TALLEST_PANEL", 200)
    monkeypatch.setattr(cpu, "cores", lambda: 1)
    chosen, choose = [], cpu.panel_shape
    monkeypatch.setattr(
        cpu, "panel_shape", lambda *given: chosen.append(choose(*given)) or chosen[-1]
    )
    return chosen


@pytest.mark.parametrize("mode", ["reflect", "mirror", "nearest"])
@pytest.mark.parametrize("shape", [(570, 768), (571, 701), (2, 390, 503), (400, 483, 3)])
def test_panels_equal_scipy_and_give_the_bits_of_small_blocks(here, panels, mode, shape):
    x, axes = noise(shape, "f4"), (1, 2) if shape[0] == 2 else (0, 1)
    options = {"sigma": (1, 0.8), "mode": mode, "axes": axes}
    found = voxwave.smooth(x, kernel="sampled", **options)
    assert any(panels)
    np.testing.assert_allclose(found, ndimage.gaussian_filter(x, **options), atol=1e-5)
    usual = {"truncate": 4, "precision": None, "cval": 0, "nan": "propagate"}
    step = Smooth(kernel="sampled", taps=None, derivative=None, **usual, **options)
    for side in 50, 300:
        block = tuple(min(side, length) for length in shape)
        np.testing.assert_array_equal(run(x, [step], CPU, block)[0], found)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("shape", [(1024, 1024), (1001, 1203), (1100, 1030, 3)])
def test_opencvs_own_threads_give_the_bits_of_small_blocks(here, monkeypatch, shape, dtype):
    monkeypatch.setattr(cpu, "cores", lambda: 2)
    x, options = noise(shape, dtype), {"sigma": (2, 1.3), "mode": "mirror", "axes": (0, 1)}
    before = cv2.getNumThreads()
    cv2.setNumThreads(2)
    found = voxwave.smooth(x, kernel="sampled", **options)
    cv2.setNumThreads(before)
    np.testing.assert_allclose(found, ndimage.gaussian_filter(x, **options), atol=1e-5)
    usual = {"truncate": 4, "precision": None, "cval": 0, "nan": "propagate"}
    step = Smooth(kernel="sampled", taps=None, derivative=None, **usual, **options)
    np.testing.assert_array_equal(run(x, [step], CPU, (300, 300, *shape[2:]))[0], found)


@pytest.mark.parametrize("options", [{"sigma": 2}, {"sigma": 0.3, "truncate": 30}])
@pytest.mark.parametrize("row", range(20))
def test_a_gap_or_an_overflow_in_any_row_is_reported(row, options):
    x = noise((20, 40), "f4")
    x[row, 7] = np.nan
    with pytest.warns(voxwave.VoxwaveWarning, match="1 of the input's samples"):
        voxwave.smooth(x, **options)
    x[row - 2 if row > 1 else row + 2] = x[row] = np.finfo("f4").max
    with warnings.catch_warnings(record=True, action="always") as heard:
        result = voxwave.smooth(x, **options)
    assert len(heard) == (not np.isfinite(result).all())
