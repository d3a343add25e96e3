"""The real transforms that filter uses, against NumPy's."""

import numpy as np
import pytest

from support import noise
from voxwave.ops.shared.fourier.real import irfftn, rfftn


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("shape", "sizes", "axes"),
    [((3, 27), (32,), (-1,)), ((7, 10), (8, 12), (0, 1)), ((5, 6, 2), (6, 8), (0, 1))],
)
def test_a_padded_signal_there_and_back(device, dtype, shape, sizes, axes):
    x = noise(shape, dtype)
    expected = np.fft.rfftn(x.astype(float), sizes, axes)
    close = {"rtol": 0, "atol": 500 * np.finfo(dtype).eps}
    spectrum = device.run(rfftn, x, sizes=sizes, axes=axes)
    assert spectrum.real.dtype == dtype
    np.testing.assert_allclose(spectrum, expected, **close)
    again = device.run(irfftn, spectrum, sizes=sizes, axes=axes)
    assert again.dtype == dtype
    np.testing.assert_allclose(again, np.fft.irfftn(expected, sizes, axes), **close)
