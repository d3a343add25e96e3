"""The first call on an empty cache compiles ahead, and gives what every later call gives."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

from support import do, noise, voxwave_command

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("here")]
STEPS = do("median --size 3", 'calc --expr "x > median(x)"', "label --min-size 4")


def labels_with(cache):
    line = f"chain x.npy -o labels.npy {STEPS} --device gpu -v"
    said = voxwave_command(line, env={"CUPY_CACHE_DIR": str(cache)}).stderr
    return np.load("labels.npy"), "compiling" in said


def test_an_empty_a_full_and_a_damaged_cache_give_the_same(here):
    np.save("x.npy", x := noise((64, 96), "uint16"))
    clean = ndimage.median_filter(x, 3)
    objects = ndimage.label(clean > np.median(clean))[0]
    is_kept = np.append(False, np.bincount(objects.ravel())[1:] >= 4)
    expected = (np.cumsum(is_kept) * is_kept)[objects]

    first, has_compiled = labels_with(here / "cache")
    assert has_compiled
    again, has_compiled = labels_with(here / "cache")
    assert not has_compiled
    kernels = list(Path("cache/voxwave").glob("forest-*.cubin"))
    assert kernels
    for kernel in kernels:
        kernel.write_bytes(kernel.read_bytes()[:30])
    mended, _ = labels_with(here / "cache")
    for labels in first, again, mended:
        np.testing.assert_array_equal(labels, expected)
