"""Beyond 2³¹ samples, for the operations whose own tests stay below that."""

import numpy as np
import pytest
from scipy import ndimage, signal

import voxwave
from support import noise

pytestmark = [pytest.mark.gpu, pytest.mark.huge]
SHAPE = (2**16 + 64, 2**15)
#: It lies at the far end of an array of zeros.
CORNER = np.pad(noise((20, 40), "u1") | 1, 12)
END = np.s_[-CORNER.shape[0] :, -CORNER.shape[1] :]


@pytest.fixture
def x():
    import cupy

    cupy.get_default_memory_pool().free_all_blocks()
    if cupy.cuda.Device().mem_info[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of GPU memory")
    values = cupy.zeros(SHAPE, np.uint8)
    values[END] = cupy.asarray(CORNER)
    return values


def test_work_on_neighbours(x):
    floats = CORNER.astype(float)
    kernel = noise((3, 5))
    for function, expected in (
        (lambda: voxwave.calc(x, "2 * x + 1"), 2 * floats + 1),
        (lambda: voxwave.median(x, 3), ndimage.median_filter(CORNER, 3)),
        (lambda: voxwave.morph(x, "dilate", 7), ndimage.grey_dilation(CORNER, 7)),
        (lambda: voxwave.filter(x, kernel=kernel), ndimage.convolve(floats, kernel)),
        (lambda: voxwave.smooth(x, savgol="5,2", axes=1), signal.savgol_filter(floats, 5, 2)),
    ):
        np.testing.assert_allclose(function()[END].get(), expected, atol=1e-3)


def test_statistics(x):
    assert voxwave.reduce(x, "sum").item() == CORNER.sum()
    rows = voxwave.reduce(x, "max", axes=1)[END[0]].get()
    np.testing.assert_array_equal(rows, CORNER.max(axis=1))
    columns = voxwave.reduce(x, "sum", axes=0)[END[1]].get()
    np.testing.assert_array_equal(columns, CORNER.sum(axis=0))
    x[-3, -2] = 255
    x[END][12:-12] //= 2
    assert voxwave.reduce(x, "argmax").item() == x.size - 2 * SHAPE[1] - 2
