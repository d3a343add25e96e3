"""Files that earlier versions wrote open with all that they held."""

from pathlib import Path

import numpy as np
import pytest

import voxwave
from support import info

RELEASED = Path(__file__).parent / "released"
IMAGE = np.arange(2 * 2 * 4 * 6, dtype="u2").reshape(2, 2, 4, 6)[..., 2:]
SIGNAL = np.sin(np.arange(32, dtype="f4"))


def released(*patterns):
    paths = sorted(path for pattern in patterns for path in RELEASED.glob(pattern))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(RELEASED)))


@released("*/image.*", "*/pyramid.zarr")
def test_an_image(path):
    image = voxwave.read(path)
    np.testing.assert_array_equal(image.data, IMAGE)
    assert (image.axes, image.channel_names) == ("ZCYX", ("dapi", "gfp"))
    assert image.spacing == {"z": (2, "um"), "y": (0.5, "um"), "x": (0.5, "um")}
    # It was cut out from the third column on, which a TIFF did not record.
    assert info(path)["dimensions"][3]["first"] == (path.suffix != ".tif")


@released("*/pyramid.zarr")
def test_a_coarser_level(path):
    level = voxwave.read(path, select=1)
    means = IMAGE.reshape(2, 2, 2, 2, 2, 2).mean((3, 5))
    np.testing.assert_array_equal(level.data, np.rint(means))
    assert (level.axes, level.spacing["x"]) == ("ZCYX", (1, "um"))


@released("*/labels.*")
def test_labels(path):
    labels = voxwave.read(path)
    assert labels.data[[0, 0, 3], [0, 1, 3]].tolist() == [1, 1, 2]
    assert info(path)["kind"] == "labels"


@released("*/spectrogram.*")
def test_a_spectrogram(path):
    spectrogram = voxwave.read(path)
    frames = np.lib.stride_tricks.sliding_window_view(SIGNAL, 8)[::4]
    np.testing.assert_allclose(spectrogram.data, np.fft.rfft(frames), atol=1e-5)
    assert spectrogram.spacing["t"] == (4, "ms")
    assert spectrogram.channel_names == ("0", "125", "250", "375", "500")


@released("3e5e644/spectrogram.*")
def test_a_spectrogram_is_still_inverted(path):
    signal = voxwave.fft(voxwave.read(path), inverse=True, real=True)
    np.testing.assert_allclose(signal.data, SIGNAL, atol=1e-5)
    assert signal.spacing["t"] == (1, "ms")
