"""Arithmetic and indexing of the library's containers."""

import copy
import pickle

import numpy as np
import pytest
import scipy.sparse

from support import noise
from voxwave import Array, SparseMatrix, Table

SPACING = {"z": "2um", "y": "0.5um", "x": "0.5um"}


def spacings(array):
    return {name: str(step) for name, step in array.spacing.items()}


def test_operators_never_wrap_and_keep_the_axes(device):
    x, dark = noise((3, 4, 5), "u2"), noise((3,), "u2", 1)
    a = Array(device.put(x), "ZYX", SPACING)
    for result, expected in (
        (a - Array(device.put(dark), "Z"), x.astype("f4") - dark[:, None, None]),
        (1 - a, 1 - x.astype("f4")),
        (x[0] * -a, x[0] * -x.astype("f4")),
        ((a > 999) & ~(a >= 9999), (x > 999) & (x < 9999)),
        (np.maximum(a, 7), np.maximum(x, 7)),
        (np.modf(a / 4)[0], x % 4 / np.float32(4)),
    ):
        assert (result.axes, spacings(result), result.dtype) == ("ZYX", SPACING, expected.dtype)
        np.testing.assert_array_equal(device.get(result.data), expected)


def test_a_plain_array_on_the_left_never_wraps_either():
    assert (np.uint16([1]) - Array(np.uint16([2]))).data.tolist() == [-1]


def test_the_rest_of_numpy_still_takes_it():
    x = noise((3, 4))
    a = Array(x, "YX")
    assert np.max(a) == a.max() == x.max()
    np.testing.assert_array_equal(np.add.reduce(a, 1), x.sum(1))
    np.testing.assert_array_equal(np.stack([a, a]), [x, x])
    assert np.sqrt(a, out=(out := np.empty_like(x))) is out
    assert {a: 1}[a] and a and a != None  # noqa: E711
    assert pickle.loads(pickle.dumps(a)).axes == copy.deepcopy(a).axes == "YX"
    with pytest.raises(ValueError, match="ambiguous"):
        bool(a == a)


def test_indexing(device):
    x = noise((3, 4, 6))
    a = Array(device.put(x), "ZYX", SPACING)
    for key, axes, spacing in (
        (1, "YX", {"y": "0.5um", "x": "0.5um"}),
        (np.s_[..., ::-2], "ZYX", SPACING | {"x": "1um"}),
        (np.s_[1:, -1, None], "ZQX", {"z": "2um", "x": "0.5um"}),
    ):
        assert (a[key].axes, spacings(a[key])) == (axes, spacing)
        np.testing.assert_array_equal(device.get(a[key].data), x[key])
    np.testing.assert_array_equal(device.get(a[a > 0.5]), x[x > 0.5])
    a[a > 0.5] = 0
    assert float(a.max()) <= 0.5


def test_a_table_keeps_its_columns():
    table = Table({"time": [0, 1, 2], "site": ["a", "b", "c"], "u": [1, 2, 3], "v": [4, 5, 6]})
    part = (table * 2)[1:]
    assert (part.coordinate.tolist(), part["site"].tolist(), part["v"].tolist()) == (
        [1, 2],
        ["b", "c"],
        [10, 12],
    )


def test_pandas_both_ways():
    pandas = pytest.importorskip("pandas")
    when = pandas.date_range("2024-01-01", periods=3, tz="+02:00", name="when")
    frame = pandas.DataFrame(
        {
            "site": ["a", None, "c"],
            "level": pandas.array([1, None, 3], "Int64"),
            "flow": [0.5, 1, 2],
        },
        when,
    )
    table = Table.from_pandas(frame)
    assert (table.coordinate_name, table.names, table["site"].tolist()) == (
        "when",
        ("level", "flow"),
        ["a", "", "c"],
    )
    back = table.to_pandas()
    assert list(back) == ["when", "site", "level", "flow"]
    assert list(map(str, back["when"])) == list(map(str, when))
    np.testing.assert_array_equal(back["level"], [1, np.nan, 3])
    assert Table.from_pandas(frame.reset_index(drop=True).iloc[1:]).coordinate is None


def test_matrix_products(device):
    dense = noise((5, 7), "f8") * (noise((5, 7), seed=1) > 0.6)
    A = SparseMatrix(scipy.sparse.csr_array(dense))
    np.testing.assert_allclose(device.get(A @ device.put(np.arange(7))), dense @ np.arange(7))
    np.testing.assert_allclose(device.get(A.T @ device.put(x := noise((5, 2), "f8"))), dense.T @ x)
    assert A.T is A.T
