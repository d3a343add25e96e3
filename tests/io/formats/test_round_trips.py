"""Write, then read, is the identity, with the metadata that each format keeps."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import voxwave
from support import noise

pytestmark = pytest.mark.usefixtures("here")
NAMES = st.text("abé µ,;<&'\"", min_size=1, max_size=6).map(lambda name: f"n{name}e")


@given(
    st.sampled_from(["YX", "ZYX", "CYX", "TZCYX", "ZYXS", "RTYX"]),
    st.sampled_from(["u1", "u2", "i2", "i8", "f2", "f4", "f8", "c8"]),
    st.sampled_from(["a.tif", "a.ome.tif"]),
    st.integers(1, 999),
    st.sampled_from(["nm", "um", "mm"]),
    st.data(),
)
@pytest.mark.filterwarnings("ignore:.*(ImageJ|despite its name)")
def test_tiff(axes, dtype, name, size, unit, data):
    shape = [3 if axis == "S" else data.draw(st.integers(2, 5)) for axis in axes]
    spacing = {a.lower(): f"{size / 8}{'ms' if a == 'T' else unit}" for a in axes if a in "TZYX"}
    before = voxwave.Array(noise(shape, dtype), axes, spacing)
    voxwave.write(name, before)
    after = voxwave.read(name)
    np.testing.assert_array_equal(after.data, before.data, strict=True)
    assert (after.axes, after.spacing) == (axes, before.spacing)


@given(
    arrays.arrays(
        arrays.scalar_dtypes() | arrays.unicode_string_dtypes(),
        arrays.array_shapes(min_dims=0, min_side=0),
    )
)
def test_npy(values):
    voxwave.write("a.npy", values)
    after = voxwave.read("a.npy").data
    assert after.shape == values.shape and after.tobytes() == values.astype(after.dtype).tobytes()


@given(
    st.sampled_from(["a.csv", "a.tsv", "a.txt"]),
    st.lists(NAMES, min_size=2, max_size=4, unique=True),
    st.lists(NAMES, min_size=3, max_size=3),
    st.sampled_from(["f8", "i8", "M8[s]", "M8[ms]"]),
)
def test_tables(name, names, text, kind):
    series = {key: noise(3, "f8", seed) for seed, key in enumerate(names[1:])}
    before = voxwave.Table({"t": np.array([5, 70, 10**9]).astype(kind), names[0]: text, **series})
    voxwave.write(name, before)
    after = voxwave.read(name)
    assert (after.names, after.text[names[0]].tolist()) == (before.names, text)
    assert (after.coordinate == before.coordinate).all() and (after.data == before.data).all()


@given(st.integers(1, 384_000), st.integers(0, 9), st.integers(2, 4))
def test_wav(rate, frames, channels):
    before = voxwave.Array(noise((frames, channels)), "TC", f"{rate}Hz")
    voxwave.write("a.wav", before)
    after = voxwave.read("a.wav")
    np.testing.assert_array_equal(after.data, before.data, strict=True)
    assert (after.axes, after.spacing) == (before.axes, before.spacing)


@given(
    st.sampled_from(["a.mtx", "a.npz"]),
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 4), st.complex_numbers()), min_size=1),
)
def test_sparse_matrices(name, entries):
    rows, columns, values = zip(*entries, strict=True)
    before = voxwave.SparseMatrix(scipy.sparse.coo_array((values, (rows, columns)), (4, 6)))
    voxwave.write(name, before)
    after = voxwave.read(name)
    for member in "shape", "indptr", "indices", "values":
        np.testing.assert_array_equal(getattr(after, member), getattr(before, member))
